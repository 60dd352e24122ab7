"""The benchmarks of ./run bench: each module that has a function rows(disk) is one."""
