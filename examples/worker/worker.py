#!/usr/bin/env python3
"""A batch worker on the budgets and streams of examples/llmproxy, through HTTP.

    go run ./cmd/sluice serve --rules examples/llmproxy/rules.yaml
    go run ./examples/llmproxy
    echo "one prompt on each line" | python3 examples/worker/worker.py --tenant acme

It needs Python 3.8 and nothing else. SLUICE_TOKEN is sent if it is set.
"""

import argparse
import contextlib
import http.client
import json
import os
import sys
import threading
import time
import urllib.error
import urllib.request

TOKENS_PER_CENT = 100


class SluiceError(Exception):
    """No node answered, or the request can never succeed."""


class Sluice:
    """Calls whichever node answers."""

    def __init__(self, servers, namespace, token=None):
        self.servers = servers
        self.namespace = namespace
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(self, route, **body):
        """Returns the answer of the first node that has one, a refusal included."""
        data = json.dumps({"namespace": self.namespace, **body}).encode()
        causes = []
        for server in self.servers:
            request = urllib.request.Request(f"http://{server}{route}", data, self.headers)
            try:
                with self.opener.open(request, timeout=10) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                text = error.read().decode(errors="replace")
                if error.code == 429:
                    return json.loads(text)
                if error.code < 500:
                    raise SluiceError(f"{route}: {error.code} {text.strip()}") from None
                causes.append(f"{server}: {text.strip()}")
            except (OSError, http.client.HTTPException) as error:
                causes.append(f"{server}: {error}")
        raise SluiceError("; ".join(causes))

    def acquire(self, **request):
        """Waits until the request is admitted, and returns its ticket."""
        while True:
            answer = self.post("/v1/acquire", **request)
            if answer.get("allowed"):
                time.sleep(answer["wait_ms"] / 1000)
                return answer["ticket"]
            if answer.get("reason") in ("too-large", "access"):
                raise SluiceError(f"refused for good by {answer['rule']}: {answer['reason']}")
            # Nobody knows when a slot will be free, so such a refusal names no time.
            pause = max(answer.get("retry_after_ms", 0) / 1000, 0.2)
            print(f"refused by {answer.get('rule')}; waiting {pause:.1f} s", file=sys.stderr, flush=True)
            time.sleep(pause)

    @contextlib.contextmanager
    def admitted(self, ttl, **request):
        """Holds the request's slots while the block runs.

        The block puts true costs in the dictionary that it is given. If the
        process dies, the slots are freed after ttl seconds and the estimate stays.
        """
        ticket = self.acquire(ttl=f"{ttl}s", **request)
        ended = threading.Event()
        threading.Thread(target=self.renew, args=(ticket, ttl, ended), daemon=True).start()
        costs, failed = {}, True
        try:
            yield costs
            failed = False
        finally:
            ended.set()
            # A ticket counts once, so post may try it on one node after another.
            self.post("/v1/done", ticket=ticket, costs=costs, failed=failed)

    def renew(self, ticket, ttl, ended):
        while not ended.wait(ttl / 3):
            try:
                self.post("/v1/renew", ticket=ticket)
            except SluiceError as error:
                if not ended.is_set():
                    print(f"the slot may be lost: {error}", file=sys.stderr, flush=True)


def costs_of(tokens):
    return {"tokens": tokens, "cents": -(-tokens // TOKENS_PER_CENT)}


def complete(sluice, args, prompt):
    """Sends one prompt to the provider, and returns its answer."""
    labels = {"tenant": args.tenant, "provider": "demo"}
    estimate = costs_of(len(prompt) // 4 + args.max_tokens)
    with sluice.admitted(args.ttl, resource="chat", labels=labels, costs=estimate) as true_costs:
        body = json.dumps({"prompt": prompt, "max_tokens": args.max_tokens}).encode()
        words, billed = [], 0
        try:
            with urllib.request.urlopen(args.provider, body, timeout=120) as stream:
                for line in stream:
                    chunk = json.loads(line)
                    words.append(chunk["text"])
                    billed += chunk["tokens"]
        finally:
            true_costs.update(costs_of(billed))
    return " ".join(words)


def main():
    parser = argparse.ArgumentParser(description="Sends each line of standard input to a provider, within Sluice's limits.")
    parser.add_argument("--server", default="127.0.0.1:7410", help="addresses of Sluice nodes, separated by commas")
    parser.add_argument("--provider", default="http://127.0.0.1:8080/provider", help="URL of the provider")
    parser.add_argument("--tenant", required=True)
    parser.add_argument("--max-tokens", type=int, default=1000)
    parser.add_argument("--ttl", type=float, default=30, help="seconds until a dead worker's slot is freed")
    args = parser.parse_args()
    sluice = Sluice(args.server.split(","), "llm", os.environ.get("SLUICE_TOKEN"))
    try:
        for line in sys.stdin:
            if line.strip():
                print(complete(sluice, args, line.strip()), flush=True)
    except (SluiceError, OSError) as error:
        sys.exit(f"worker: {error}")


if __name__ == "__main__":
    main()
