"""Past one machine, on Dask distributed. Only `options` can be imported without that extra."""
