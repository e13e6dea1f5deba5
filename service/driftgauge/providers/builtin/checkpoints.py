"""A model's published files, from the Hugging Face Hub or from a local directory."""

import errno
import hashlib
import json
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NotRequired, TypedDict

from driftgauge.errors import Unmeasured

# The commit of each built-in model, so that a new upload cannot change scores.
PINNED_REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "unitary/toxic-bert": "4d6c22e74ba2fdd26bc4f7238f50766b045a0d94",
}
# A signature without a revision implies one of these. Never change them.
_IMPLIED_REVISIONS = ("12fd25f7", "a10cc151", "31b70e2e", "1110a243", "e8f8c211")


def get_or_download_hub_file(repo: str, filename: str, revision: str | None = None) -> Path:
    """Return the local path of `filename` in the Hub repository `repo`, downloading it if needed.

    This blocks, so call it off the event loop. A cached file needs no network.

    Raises:
        Unmeasured: The download failed.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repo, filename, revision=revision), str):
        return Path(cached)
    # The hub's client adds a progress bar when stderr is a terminal.
    print(f"Downloading {filename} of {repo}, once.", file=sys.stderr, flush=True)
    try:
        return Path(hf_hub_download(repo, filename, revision=revision))
    except Exception as error:  # its HTTP and transfer libraries share no base class
        is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        cause = "the disk is full" if is_disk_full else type(error).__name__
        raise Unmeasured(
            "download_failed",
            f"Could not download {filename} of {repo} ({cause}). Check the name, the network "
            "and the free disk space, or run `driftgauge fetch` on a connected machine and copy "
            "its Hugging Face cache (HF_HOME) here.",
        ) from error


@dataclass(frozen=True)
class HubCheckpoint:
    """A model on the Hugging Face Hub."""

    name: str
    # A commit. The default is from PINNED_REVISIONS, or else the first one downloaded.
    pinned_revision: str | None = None

    @property
    def revision(self) -> str:
        return (
            self.pinned_revision
            or PINNED_REVISIONS.get(self.name)
            or get_or_download_hub_file(self.name, "config.json").parent.name
        )

    @property
    def identity(self) -> dict[str, str]:
        is_implied = self.revision.startswith(_IMPLIED_REVISIONS)
        return {"model": self.name} | ({} if is_implied else {"revision": self.revision})

    def get_file(self, filename: str) -> Path:
        return get_or_download_hub_file(self.name, filename, self.revision)


@dataclass(frozen=True)
class DirectoryCheckpoint:
    """A model in a local directory."""

    directory: Path
    name = "folder"  # part of the path of cached conversions

    @cached_property
    def revision(self) -> str:
        """A hash of the files that affect the model's scores."""
        digest = hashlib.sha256()
        text_files = sorted(
            path for path in self.directory.glob("*") if path.suffix in (".json", ".txt")
        )
        for path in [self.get_file("model.safetensors"), *text_files]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]

    @property
    def identity(self) -> dict[str, str]:
        return {"revision": self.revision}

    def get_file(self, filename: str) -> Path:
        if not (path := self.directory / filename).is_file():
            raise Unmeasured("unsupported_model", f"The model directory has no {filename}.")
        return path


type Checkpoint = HubCheckpoint | DirectoryCheckpoint


class ModelConfig(TypedDict):
    """The fields of config.json that are used. Each architecture has only a subset."""

    model_type: str
    architectures: NotRequired[list[str]]
    vocab_size: int
    hidden_size: int
    hidden_act: str
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    max_position_embeddings: int
    position_embedding_type: NotRequired[str]
    pad_token_id: NotRequired[int]
    rope_theta: float
    rms_norm_eps: float
    layer_norm_eps: NotRequired[float]
    id2label: NotRequired[dict[str, str]]
    problem_type: NotRequired[str]


def read_config(checkpoint: Checkpoint) -> ModelConfig:
    """Return the parsed config.json of `checkpoint`."""
    config: ModelConfig = json.loads(checkpoint.get_file("config.json").read_bytes())
    return config
