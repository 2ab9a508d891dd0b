"""The main path in Firefox, driven through Marionette, its own remote protocol."""

import base64
import json
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest
from browsing import PATIENCE_MS, near, program
from helpers import write
from serving import png

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "dom.ipc.processCount": 1}
DROP = """const data = new DataTransfer();
data.items.add(new File([Uint8Array.from(atob(arguments[0]), (letter) => letter.charCodeAt(0))], "a.png"));
document.body.dispatchEvent(new DragEvent("drop", { dataTransfer: data, bubbles: true, cancelable: true }));"""


def until(condition):
    deadline = time.monotonic() + 2 * PATIENCE_MS / 1000
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Marionette:
    """A message is its length, a colon and JSON."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()  # the greeting
        self.send("NewSession")

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self.receive()
        assert not error, error
        return result and result.get("value")

    def run(self, script, *arguments):
        return self.send("ExecuteScript", script=script, args=arguments)

    def wait_for(self, selector, text=""):
        script = "return document.querySelector(arguments[0])?.textContent.includes(arguments[1])"
        until(lambda: self.run(script, selector, text))

    def type(self, text):
        actions = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def drag(self, *points):
        """The points are the image's."""
        x, y, width = self.run("const box = document.getElementById('photo').getBoundingClientRect();"
                               "return [box.x, box.y, box.width]")  # fmt: skip
        first, *others = (
            {"type": "pointerMove", "x": round(x + across * width / 384), "y": round(y + down * width / 384)}
            for across, down in points
        )
        actions = [first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0}]
        self.send("PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])


@pytest.fixture
def firefox(tmp_path):
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    profile = write(tmp_path / "profile/user.js", "".join(lines)).parent
    command = [program("firefox-esr", "firefox"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        port = until(lambda: "".join(path.read_text() for path in profile.glob("MarionetteActivePort")))
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", int(port)), timeout=120))
        yield Marionette(stack.enter_context(connection.makefile("rwb")))


def test_drop_correct_sign_and_print(firefox, server):
    firefox.send("Navigate", url=server.printed)
    firefox.run(DROP, base64.b64encode(png()).decode())
    firefox.wait_for("#findings", "Caries 90% on 36")
    firefox.type("jx")
    firefox.wait_for("dialog.question[open]")
    firefox.type("Ada\ue007b")
    firefox.drag((70, 160), (80, 170), (90, 190))
    firefox.type("f")
    firefox.drag((80, 180), (90, 180), (110, 180))
    firefox.wait_for("#review:enabled")
    firefox.type("r")
    firefox.wait_for("#tally", "1 of 1 reviewed")
    review = server.on_disk()["a.png"]
    assert [finding["state"] for finding in review["findings"]] == ["rejected", "accepted", "proposed", "accepted"]
    *corner, right, bottom = review["findings"][-1]["box"]
    assert (*corner, bottom) == near(70, 160, 190) and right > 110 and review["reviewed"]["by"] == "Ada"

    firefox.type("p")
    firefox.wait_for("#sheet[open] table", "Added by Ada")
    printed = base64.b64decode(firefox.send("Print"))
    assert printed.startswith(b"%PDF") and b"/Image" in printed
