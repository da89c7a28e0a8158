"""What fusion saves on a language model, with two sizes of buffer."""

from pathlib import Path

from plansmith import mapping

fused = mapping.fuse(
    Path(__file__).with_name("buffer.yaml"),
    mapping.model("llama-3-8b", tokens=2048),
    objective="energy",
    sizes={"Global": [1 << 18, 1 << 22]},
)
for design in fused.designs:
    saved = 1 - design["energy_pj"] / design["unfused_energy_pj"]
    print(f"{design['settings'][0]} words: {saved:.1%} less energy, {design['status']}")
print("on chip:", ", ".join(fused.on_chip))
