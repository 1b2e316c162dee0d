"""Which principal components are real, and how strong: random matrix statistics in JAX."""

from rmtjax.laws.marchenko_pastur import MarchenkoPastur as MarchenkoPastur
from rmtjax.laws.tracy_widom import TracyWidom as TracyWidom
