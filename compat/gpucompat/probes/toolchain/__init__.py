"""What compiles CUDA code here: toolkits and host compilers."""
