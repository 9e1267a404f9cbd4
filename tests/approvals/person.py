"""The person at another terminal."""

import json

from tests.lab import wait_for


def waiting(lab, count=1):
    def listed():
        asks = lab.json("asks", "list", **lab.as_user())
        return asks if len(asks) == count else None

    return wait_for(listed, f"{count} asks")


def settle(lab, *words):
    done = lab.fumehood("asks", *words, **lab.as_user())
    assert done.status == 0, done.stderr


def receipt_of(lab, client):
    client.communicate()
    return json.loads(lab.fumehood("show", "last", "--json").stdout)
