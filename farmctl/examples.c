#include "farmctl/examples.h"

#include "lib/base/mem.h"
#include "lib/base/str.h"

static const struct example {
    const char *command, *arguments, *purpose;
    bool basic;
} EXAMPLES[] = {
    {"doctor", "", "is this machine ready?", true},
    {"submit", "torch-scatter-2.1.2 --arch 9.0", "a bundled recipe", true},
    {"submit", ". --like .venv/bin/python", "your project, in your environment", true},
    {"submit", "mamba-ssm-2.2.5 --python 3.11,3.12", "a matrix"},
    {"submit", "causal-conv1d==1.7.0 --detach", "any release on the index"},
    {"check", "7 --require-gpu", "build 7's wheel, again"},
    {"check", "dist/x.whl --check test.py", "any wheel, with your script"},
    {"run", "-- make -j64", "with the cache and the workers", true},
    {"run", "--report report.json -- pip wheel .", "with counters for CI"},
    {"status", "", "the newest builds"},
    {"status", "7 --json", "one build's report"},
    {"watch", "7 --verbose", "with the backend's output"},
    {"logs", "7 > build.log", "all of it"},
    {"ui", "", "builds, workers and cache in a browser", true},
    {"ui", "7 --serve", "one build, until Ctrl-C"},
    {"cancel", "7", "its steps stop too"},
    {"download", "7 --out wheels", "into that folder"},
    {"index", "--serve", "for uv or pip in another terminal"},
    {"publish", "7", "prints the lines for pyproject.toml"},
    {"publish", "7,8 s3://wheels/cuda", "into a bucket"},
    {"yank", "7 --reason 'wrong results on 8.6'", "--undo takes it back"},
    {"explain", "", "why the last build took so long", true},
    {"explain", "7 csrc/scan.cu", "why that file missed"},
    {"explain", "7 --trace trace.json", "for Perfetto"},
    {"cache stats", "--json", "sizes and hits"},
    {"cache gc", "--limit 100G", "from now on"},
    {"cache verify", "", "after a disk's fault"},
    {"cache forget", "scan.cu", "so that it compiles again"},
    {"cache export", "cache.tar.zst", "at a CI job's end"},
    {"cache import", "cache.tar.zst", "at the next one's start"},
    {"backup", "/mnt/backups/farm", "new, or brought up to date"},
    {"token create", "", "for a worker"},
    {"token create", "--role submit --name ci --expires 30d", "for a CI job"},
    {"token list", "", "with the workers that joined"},
    {"token revoke", "ci", "by its name"},
    {"token confirm", "", "after restoring a backup"},
    {"token authority", "> farm.pem", "for SSL_CERT_FILE"},
    {"workers", "", "with their load"},
    {"workers drain", "node3", "before maintenance"},
    {"workers remove", "node3", "its steps go to others"},
    {"workers resume", "node3", "afterwards"},
    {"recipes", "", "what `submit` knows by name"},
    {"init", "torch-cluster==1.6.3", "then edit it, and submit it"},
};

void examples_print(const char *command, FILE *stream)
{
    fputs("\nExamples:\n", stream);
    for (const struct example *one = EXAMPLES; one < EXAMPLES + COUNT_OF(EXAMPLES); one++) {
        AUTO_FREE char *line = str_format("%s %s", one->command, one->arguments);
        if (command ? str_equal(command, one->command) : one->basic)
            fprintf(stream, "    farmctl %-42s # %s\n", line, one->purpose);
    }
}
