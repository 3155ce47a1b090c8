"""Put a bug into a kernel's source, to see that a check can fail."""


def miswrite(kernel, old, new):
    assert old in kernel.source
    vars(kernel)["_source"] = kernel._source._replace(text=kernel.source.replace(old, new))
