"""A stand-in for the Hugging Face Hub on this machine, which the real client talks to."""

import functools
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
from safetensors.numpy import save


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        repository, _, rest = self.path[1:].partition("/resolve/")
        files = self.server.files.get(repository)
        content = (files or {}).get(rest.partition("/")[2])
        self.send_response(404 if content is None else 200)
        if content is None:
            self.send_header("X-Error-Code", "RepoNotFound" if files is None else "EntryNotFound")
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


class Hub(HTTPServer):
    def __init__(self, cache, monkeypatch):
        import huggingface_hub

        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.cache = {}, [], cache
        endpoint = f"http://127.0.0.1:{self.server_port}"
        self._download = functools.partial(
            huggingface_hub.hf_hub_download, endpoint=endpoint, cache_dir=cache, token=False
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", self._download)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def publish(self, repository, model, config=None):
        arrays = {key: np.array(item.numpy(), order="C") for key, item in model.state_dict().items()}
        self.files[repository] = {"model.safetensors": save(arrays)}
        if config is not None:
            self.files[repository]["config.json"] = json.dumps(config).encode()

    def disconnect(self):
        """The client has only its cache from here on."""
        self._download.keywords["local_files_only"] = True
