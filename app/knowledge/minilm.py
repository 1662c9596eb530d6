"""The default embedding model: all-MiniLM-L6-v2 in 8-bit ONNX, which is 23 MB. It leaves one core free."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from pydantic_ai.embeddings import EmbeddingModel, EmbeddingResult, EmbeddingSettings
from pydantic_ai.embeddings.result import EmbedInputType
from tokenizers import Tokenizer

REPOSITORY, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
LONGEST = 256  # in tokens, as it was trained


class MiniLM(EmbeddingModel):
    def __init__(self, *, offline: bool) -> None:
        """This blocks, and downloads the model unless Hugging Face's cache has it."""
        super().__init__()
        self._tokenizer = Tokenizer.from_file(_file("tokenizer.json", offline))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(LONGEST)
        self._threads = ThreadPoolExecutor(min(max((os.cpu_count() or 1) - 1, 1), 8), "narthex-embedder")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        weights = _file("onnx/model_quantized.onnx", offline)
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    @property
    def model_name(self) -> str:
        return f"{REPOSITORY}@{REVISION}"

    @property
    def system(self) -> str:
        return "local"

    async def embed(
        self, inputs: str | Sequence[str], *, input_type: EmbedInputType, settings: EmbeddingSettings | None = None
    ) -> EmbeddingResult:
        texts, _ = self.prepare_embed(inputs, settings)
        # One at a time, since the 8-bit scale is chosen for a whole batch and would make its texts affect each other.
        each: Callable[..., Iterable[list[float]]] = (
            self._threads.map if texts[1:] else map
        )  # so a query waits for no batch
        vectors = await asyncio.to_thread(lambda: list(each(self._embed, texts)))
        return EmbeddingResult(
            vectors, inputs=texts, input_type=input_type, model_name=self.model_name, provider_name=self.system
        )

    def _embed(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: list[float] = self._session.run(None, feed)[0][0].mean(axis=0).tolist()
        return vector


def _file(name: str, offline: bool) -> str:
    try:
        return hf_hub_download(REPOSITORY, name, revision=REVISION, token=False, local_files_only=offline)
    except LocalEntryNotFoundError:
        reason = "NARTHEX_OFFLINE forbids its download" if offline else "it could not be downloaded"
        raise FileNotFoundError(f"{REPOSITORY} is not in Hugging Face's cache, and {reason}") from None


if __name__ == "__main__":
    print(f"{MiniLM(offline=False).model_name} is in the cache.", file=sys.stderr)
