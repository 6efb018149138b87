# The sdists of `./dev compare`. docs/compare.md says what each key means.

markupsafe-3.0.4:
  sha256: 2e9ad7dd851bf45fab9f75cbff4cb493fee9979e8d8c7c9c3ee119022518edd6
  kind: setuptools
  tests: tests

simplejson-4.3.0:
  sha256: ffe34ab51a0d37e6d1c661a5672df00d2d5e18804e38eac07abffb83fa5ec3d7
  kind: setuptools
  tests: --pyargs simplejson.tests

wrapt-2.5.2:
  sha256: 551cb49e88b3722faad780303833bc4fa70685fb1773270fb98b40d39d9fddbf
  kind: setuptools
  tests: tests

bitarray-3.12.3:
  sha256: 919e35a951c0a551631b94bf568f3f5e38d004e0c60866cb2ca51bd8c4778fec
  kind: setuptools
  tests: --pyargs bitarray.test_bitarray

pyrsistent-0.20.0:
  sha256: 4c48f78f62ab596c679086084d0dd13254ae4f3d6c72a83ffdf5ebdef8f265a4
  kind: setuptools
  tests: tests/vector_test.py

setproctitle-1.3.8:
  sha256: cafe209d064a6efb88cb45a03e97981ff8832802b2b5d009dde0197a3b7b41c8
  kind: setuptools
  tests: tests/module_test.py

ciso8601-2.4.1:
  sha256: 76452eacea17b948645c66ca92b7d282e909dc04e9b158340adced09b3f77ee3
  kind: setuptools
  tests: tests/test_timezone.py

crcmod-1.7:
  sha256: dc7051a0db5f2bd48665a990d3ec1cc305a466a77358ca4492826f41f283601e
  kind: setuptools
  tests: --pyargs crcmod.test

mmh3-5.3.1:
  sha256: bd86d0c86b52332319d981d03781ff77811a29db544a69902dc06b5506bb3e19
  kind: setuptools
  tests: tests

xxhash-4.1.0:
  sha256: c9b288e4c1f5dae54417bc8a05e6f6daf505783d916b4783f4dd2f2e7d5db486
  kind: setuptools
  tests: tests

lz4-4.4.5:
  sha256: 5f0b9e53c1e82e88c10d7c180069363980136b9d7a8306c4dca4f760d60c39f0
  kind: setuptools
  tests: tests/block/test_block_1.py tests/frame/test_frame_0.py
  needs: [psutil]

ujson-6.1.0:
  sha256: aef7ea4cd9e2e9f8a35c4538a9780d58c80d76c5da66a8dad269b4cc6d930c29
  kind: setuptools
  tests: tests/test_ujson.py

zope-interface-8.7:
  sha256: 0b47b62e8d0d99b24bcdd32f4f2120425e5019c3bee2ad69a0e1d75737487a96
  kind: setuptools
  tests: --pyargs zope.interface.tests.test_interface

lazy-object-proxy-1.13.0:
  sha256: ce34046cb021d69c72d05ddb83821ecfd4d2d0a5d43a93c5cd01c9e34779cf14
  kind: setuptools
  tests: tests/test_lazy_object_proxy.py -k "not perf"

immutables-0.21:
  sha256: b55ffaf0449790242feb4c56ab799ea7af92801a0a43f9e2f4f8af2ab24dfc4a
  kind: setuptools
  tests: --noconftest tests/test_map.py -k "not stress"

pycosat-0.6.6:
  sha256: a376cfae20b16fcfbef24bf3c047a8a294c35032bb051fa98842c12bbab6f0ff
  kind: setuptools
  tests: --pyargs test_pycosat

netifaces-0.11.0:
  sha256: 043a79146eb2907edf439899f262b3dfe41717d34124298ed281139a8b93ca32
  kind: setuptools

lru-dict-1.4.1:
  sha256: cc518ff2d38cc7a8ab56f9a6ae557f91e2e1524b57ed8e598e97f45a2bd708fc
  kind: setuptools
  tests: test

crc32c-2.9.post0:
  sha256: 6a089e0340de8438e836a09e613c6b541675d0f3aa92b3fe34295aaba62f014f
  kind: setuptools
  tests: test

hiredis-3.5.0:
  sha256: c227592cc56b7df247abe4755c26723965be68972be2149fa441ac33d82131ba
  kind: setuptools
  tests: tests

time-machine-3.6.0:
  sha256: 92dfc900bbd50d239ad311473ada2201acdca3c3e14562692fd2e31489b57e24
  kind: setuptools

fast-histogram-0.14:
  sha256: 390973b98af22bda85c29dcf6f008ba0d626321e9bd3f5a9d7a43e5690ea69ea
  kind: setuptools
  tests: --pyargs fast_histogram
  needs: [hypothesis]

psutil-7.2.2:
  sha256: 0746f5f8d406af344fd547f1c8daa5f5c33dbc293bb8d6a16d80b4bb88f59372
  kind: setuptools
  tests: -o verbosity_subtests=auto tests/test_misc.py

cwcwidth-0.1.12:
  sha256: bfc16531d1246dd2558eb9b3a63aa37a9978672b956860dc5426da2343ebf366
  kind: Cython
  tests: tests

msgpack-1.2.4:
  sha256: 475c44e12f2a5de766a8448783f149c9b33f3f49b88953c6cd739a77d93c732c
  kind: Cython
  tests: test

frozenlist-1.8.0:
  sha256: 3ede829ed8d842f6cd48fc7081d7a41001a56f1f38603f9d49bf3020d59a31ad
  kind: Cython
  tests: tests
  needs: [cython]

propcache-0.5.4:
  sha256: ff6b113f50bc066a698db5d944d2c6dc7507168dd3341e255a8892fd0715a558
  kind: Cython
  tests: tests --ignore-glob=*bench* --ignore-glob=*pep517*
  needs: [cython]

cymem-2.0.16:
  sha256: a1f2f2bf8632f152867967a86dd58014064aa09bf9cb17ae297f4c33a8fc8b6e
  kind: Cython
  tests: --pyargs cymem

murmurhash-1.0.16:
  sha256: 09794ace87d87d4adbefe6c614a31ecc5cc65ef815a5c61a02bf3055150bdbbf
  kind: Cython
  tests: --pyargs murmurhash

editdistance-0.8.1:
  sha256: d1cdf80a5d5014b0c9126a69a42ce55a457b457f6986ff69ca98e4fe4d2d8fed
  kind: Cython
  needs: [setuptools]

pykdtree-1.4.3:
  sha256: d9187930ffb8c822c52595b64948b47346694ee2a49e2702420b58f743d786f5
  kind: Cython
  tests: --pyargs pykdtree

quadprog-0.1.14:
  sha256: 16a1ae6715793d82f016b7ad3502192bcd8db661c6368badc5bba8017382577b
  kind: Cython
  tests: tests/test_1.py
  needs: [scipy]

cffi-2.1.1:
  sha256: dd31f52ea1086513bb9df30f8fcee9b8918323ae067a3d5b78bc826a000712be
  kind: cffi
  tests: src/c/test_c.py

xattr-1.3.0:
  sha256: 30439fabd7de0787b27e9a6e1d569c5959854cb322f64ce7380fedbfa5035036
  kind: cffi
  tests: tests

misaka-2.1.1:
  sha256: 62f35254550095d899fc2ab8b33e156fc5e674176f074959cbca43cf7912ecd7
  kind: cffi
  needs: [cffi]

cmarkgfm-2025.10.22:
  sha256: 5bec61007b65b919488442c838c58a6c8bf4741f5103c593b2ef180d39818eda
  kind: cffi
  tests: tests

argon2-cffi-bindings-26.2.0:
  sha256: f21ab89bb9850f32b9ca038d9961424bb0d3669d579cbbbfed068cffa6fc0643
  kind: scikit-build-core
  tests: tests
  needs: [cffi]

pyspng-0.1.4:
  sha256: c715f97caf46c7d2fe1cd473114e36c7bba7d9a4ef6575b46e0e53de9354759a
  kind: pybind11
  tests: tests/test.py

fpsample-1.0.2:
  sha256: 5e25f97c03412d243767fb9e47f7b6d6c736c7ce1e9d51918894e3fd327749f2
  kind: pybind11

mapbox-earcut-2.1.0:
  sha256: fb0c1e43581a635bbaabf4a5149009014d370c515816c4d5a7d8118477f28d48
  kind: nanobind
  tests: tests

nano-astar-0.1.2:
  sha256: cc51210bb07b3ccc93a8277efe77f9f1abecbd4adb43b6b079e2fb570e647593
  kind: nanobind
  # That one compares two times, and fails in half of its runs with either wheel.
  tests: tests/test_api.py -k "not test_gil_released_under_threads"
  needs: [networkx]

gpgi-2.1.0:
  sha256: 3baec9e34d6f05848ff2449b27284379c8d0823e4421b7e007043a96f69cc61d
  kind: meson-python
  tests: tests/test_api.py tests/test_sort.py tests/test_types.py

contourpy-1.3.3:
  sha256: 083e12155b210502d0bca491432bb04d56dc3432f95a979b429f2848c3dbe880
  kind: meson-python
  tests: tests/test_constructor.py

pybind11-cuda-pypi-0.4:
  sha256: c0e28a71638cc749cbbc26ec2de08a7f4c0042cafdb3a444bad78ed98842ae87
  kind: CUDA

pycudwt-1.0.2:
  sha256: e11e1bcc13f9fac0b242b57960f1bc007b9a556070ff97758da13199d0f3b0ac
  kind: CUDA
  needs: [cython, numpy]

torchsort-0.1.10:
  sha256: 416a7dd2ab88332b27e98318d7fb2e0243b9fb6f1fffcf77760d63103d70dd04
  kind: torch

dbscan-torch-0.2.0:
  sha256: ae596989050fafa415c2a7d2199a75e0baae2d401cb71da6cd1b042f82a1b653
  kind: torch
  tests: tests/test_basic.py
