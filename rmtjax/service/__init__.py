"""The HTTP service that `rmtjax serve` starts. It needs the `serve` extra."""
