"""A real BuildGrid on PostgreSQL, with a BuildBox worker. Everything listens on loopback."""

import os
from pathlib import Path

from peers import Servers, is_listening, output, program
from seaweed import free_ports
from toolkits import HOME

CONFIG = """
server:
  - !channel {{address: "127.0.0.1:{port}", insecure-mode: true}}
connections:
  - !sql-connection &sql {{connection-string: "{database}", pool-size: 10}}
storages:
  - !disk-storage &blobs {{path: "{folder}/blobs"}}
caches:
  - !lru-action-cache &results {{storage: *blobs, max-cached-refs: 1000, allow-updates: true}}
schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    action-cache: *results
    storage: *blobs
    assigners:
      - !priority-age-assigner {{count: 1, interval: 0.1}}
instances:
  - name: main
    services:
      - !action-cache {{cache: *results}}
      - !execution {{scheduler: *scheduler}}
      - !cas {{storage: *blobs}}
      - !bytestream {{storage: *blobs}}
thread-pool-size: 200
"""
# PostgreSQL refuses to run as root.
AS_A_USER = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []


class Grid(Servers):
    def start_server(self):
        bgd, initdb = program("peers/bin/bgd"), Path(program("deploy/bin/initdb"))
        self.port, port = free_ports(2)
        self.url = f"grpc://127.0.0.1:{self.port}/main"
        output(*AS_A_USER, initdb, "--username=grid", "--no-sync", self.folder / "database")
        command = [
            initdb.with_name("postgres"),
            "-D",
            "database",
            "-F",
            "-k",
            "",
            "-h",
            "127.0.0.1",
        ]
        log = self.folder / "postgres.log"
        self.start(
            "postgres",
            *AS_A_USER,
            *command,
            "-p",
            port,
            ready=lambda: "ready to accept" in log.read_text(),
        )
        database = f"postgresql+psycopg2://grid@127.0.0.1:{port}/postgres"
        config = self.folder / "grid.yml"
        config.write_text(CONFIG.format(port=self.port, database=database, folder=self.folder))
        output(bgd, "migrate", "apply", database)
        self.server = self.start(
            "grid", bgd, "server", "start", config, ready=lambda: is_listening(self.port)
        )

    def buildbox(self, name):
        """A script that runs it with its own glibc."""
        path, script = program(f"buildbox/usr/bin/{name}"), self.folder / name
        [loader] = (HOME / "buildbox/usr/lib").glob("*-linux-gnu/ld-linux*")
        script.write_text(
            f'#!/bin/sh\nexec "{loader}" --library-path "{loader.parent}" "{path}" "$@"\n'
        )
        script.chmod(0o755)
        return script

    def start_worker(self):
        url = f"http://127.0.0.1:{self.port}"
        isa = "x86-64" if os.uname().machine == "x86_64" else "arm-a64"
        flags = [f"--bots-remote={url}", f"--cas-remote={url}", "--instance=main"]
        flags += [
            f"--buildbox-run={self.buildbox('buildbox-run-hosttools')}",
            "--concurrent-jobs=4",
        ]
        flags += ["--runner-arg=--disable-localcas", "--platform", f"ISA={isa}"]
        flags += ["--platform", "OSFamily=linux", "box"]
        env = os.environ | {"TMPDIR": str(self.folder)}
        return self.start("worker", self.buildbox("buildbox-worker"), *flags, env=env)
