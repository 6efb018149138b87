project('tiny', 'cpp', 'cuda')

cpp = meson.get_compiler('cpp')
assert(cpp.has_argument('-Wall') and not cpp.has_argument('-fno-such-thing'))
assert(cpp.sizeof('int') == 4 and not cpp.has_header('no/such.h'))

python = import('python').find_installation(pure: false)
python.extension_module('tiny', 'module.cpp', 'kernel.cu', cuda_args: '-arch=sm_80', install: true)
