"""Files on other machines: any fsspec file system, plain HTTP, and the Hugging Face Hub."""
