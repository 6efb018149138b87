CUDA_HOME ?= /usr/local/cuda
CPPFLAGS = -MMD -MP -I$(shell python -c 'import sysconfig; print(sysconfig.get_path("include"))')
CXXFLAGS = -O2 -fPIC

accepts = $(shell $(CXX) -Werror $1 -x c++ -c /dev/null -o /dev/null 2>/dev/null && echo yes)
ifneq ($(call accepts,-Wall)/$(call accepts,-fno-such-thing),yes/)
$(error a probe got a wrong answer)
endif

tiny.so: module.o kernel.o
	nvcc -arch=sm_80 -shared $^ -o $@

%.o: %.cu
	$(CUDA_HOME)/bin/nvcc $(CPPFLAGS) -arch=sm_80 -Xcompiler -fPIC -c $< -o $@

-include *.d
