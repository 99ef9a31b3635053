"""Downloads a SmolLM2 model from its publisher and writes it in llama.cpp's format, with the weights unchanged.

Usage: make_gguf.py REPOSITORY SHA256_OF_WEIGHTS OUTPUT

llama.cpp's general converter needs PyTorch. One family of models needs only its gguf package.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def add_shape(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, int], path: Path) -> None:
    # A safetensors file is the length of its index, the index as JSON, and the tensors' bytes.
    file = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    index = json.loads(file[8:start].tobytes())
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, entry in index.items():
        name = names.get_name(source, try_suffixes=[".weight"])
        if name is None or entry["dtype"] != "BF16":
            sys.exit(f"{source} is not one of SmolLM2's tensors")
        begin, end = entry["data_offsets"]
        tensor = file[start + begin : start + end].view(np.uint16).reshape(entry["shape"])
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates the two halves of a head together, and llama.cpp its neighbouring rows.
            tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        if tensor.ndim == 1:  # norms must be 32-bit floats, of which a BF16 is the upper half
            writer.add_tensor(name, (tensor.astype(np.uint32) << 16).view(np.float32))
        else:
            writer.add_tensor(name, tensor, raw_dtype=gguf.GGMLQuantizationType.BF16)


def main(repository: str, digest: str, output: str) -> None:
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as temporary:
        folder = Path(temporary)
        snapshot_download(repository, local_dir=folder, allow_patterns=["*.json", "model.safetensors"])
        weights = folder / "model.safetensors"
        with weights.open("rb") as file:
            if (found := hashlib.file_digest(file, "sha256").hexdigest()) != digest:
                sys.exit(f"the weights of {repository} have the SHA-256 {found}, and not {digest}")
        config = json.loads((folder / "config.json").read_bytes())
        writer = gguf.GGUFWriter(output, "llama")
        add_shape(writer, config)
        add_tokenizer(writer, folder)
        add_weights(writer, config, weights)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
