"""The cache that one long sequence takes, in models of four designs."""

from plansmith import llm

for name in ["llama-3.1-70b", "deepseek-v3", "gpt-oss-120b", "qwen3.5-122b-a10b"]:
    sizes = llm.sizes(name, tokens=131072)
    print(f"{name:18} {sizes.parameters / 1e9:6.1f}B {sizes.cache_bytes / 2**30:5.1f} GiB")
