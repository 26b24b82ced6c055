def convolved_size(size, kernel, stride):
    return (size - kernel) // stride + 1
