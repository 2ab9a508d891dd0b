"""Receiving and sending, against DCMTK and Orthanc on the loopback address."""

import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pydicom
import pytest
from helpers import write
from partners import (
    LOOPBACK,
    TINY_MODEL,
    App,
    Orthanc,
    damaged,
    fetch,
    free_port,
    program,
    radiograph,
    store,
    until,
)
from pydicom import uid
from pynetdicom import AE, evt
from serving import scripted

from dinodental.arguments.serving import ServeArguments
from dinodental.errors import UserError
from dinodental.images.reading import read_pixels
from dinodental.server.background import Problems
from dinodental.server.clinic import receiving
from dinodental.server.clinic.inbox import Inbox
from dinodental.server.clinic.outbox import Archive
from dinodental.server.clinic.sending import Sender
from dinodental.server.clinic.service import Clinic
from dinodental.server.serving import Serving
from dinodental.server.worker import Worker
from dinodental.workspace.storage import Workspace

ALL_THREE = ["OT", "PR", "SR"]
STATE = uid.GrayscaleSoftcopyPresentationStateStorage


def study(number):
    return f"MRN-{number}", f"2.25.{number}1"


@pytest.fixture
def receiver(tmp_path, needs):
    """An inbox that nothing empties, and its port. Besides this computer, 127.0.0.2 may send."""
    needs("storescu", "echoscu")
    inbox = Inbox(tmp_path / "inbox", None, Problems())
    with receiving.receiving(inbox, LOOPBACK, 0, ["127.0.0.2"]) as port:
        yield inbox, port


def echoes(port):
    return subprocess.run([program("echoscu"), LOOPBACK, str(port)], capture_output=True).returncode == 0


@contextmanager
def clinic_in(folder, monkeypatch, **options):
    examiner = scripted(monkeypatch)
    with Workspace.opened(folder, examiner.description) as workspace:
        clinic = Clinic(Serving(examiner), workspace, Worker())
        with clinic.running(ServeArguments(TINY_MODEL, **options)):
            yield clinic


def test_what_is_acknowledged_outlasts_a_kill_and_an_absent_archive(tmp_path, needs):
    needs("storescu", "Orthanc")
    good, bad = [radiograph(tmp_path / f"{n}.dcm", n) for n in (1, 2, 3)], damaged(tmp_path / "9.dcm", 9)
    archive, port = Orthanc(tmp_path / "archive"), free_port()
    options = (tmp_path / "workspace", "--dicom-port", port, "--send", archive.address)
    with ExitStack() as processes, ThreadPoolExecutor(2) as pool:
        app = App(*options)
        processes.callback(lambda: app.kill())
        first, second = pool.map(lambda files: store(port, files), ([bad, *good[:2]], good[2:]))
        assert first | second == {bad: False, **dict.fromkeys(good, True)}
        (delay,) = until(lambda: fetch(app.port, "clinic")["delays"])
        assert delay.startswith("Not yet sent: ") and f"{archive.address} cannot be reached" in delay
        app.kill()
        waiting = list(app.workspace.glob(".clinic/*/*.dcm"))
        assert {stat.S_IMODE(path.stat().st_mode) for path in waiting} == {0o600}

        app = App(*options)
        archive.start()
        processes.callback(archive.stop)
        assert store(port, good[:1]) == {good[0]: True}  # as a device would that missed the answer
        until(app.is_idle)
        assert archive.studies() == {study(number): ALL_THREE for number in (1, 2, 3)}
        assert len(app.images()) == 3 and fetch(app.port, "clinic") == {"delays": [], "problems": []}
    kept = b"".join(path.read_bytes() + bytes(path) for path in app.workspace.rglob("*") if path.is_file())
    assert b"Secret" not in kept and b"MRN-" not in kept and b"2.25." not in kept


def test_one_picture_in_two_studies_gets_results_in_both_and_a_refused_kind_holds_up_no_other(tmp_path, monkeypatch):
    pixels, taken = np.random.default_rng(0).integers(0, 4096, (288, 384), np.uint16), []
    for number in (1, 2):
        radiograph(tmp_path / f"share/{number}.dcm", number, pixels)
    radiograph(tmp_path / "share/no study.dcm", 3, StudyInstanceUID=None)
    answers = {"OT": 0xB000, "SR": 0xA700}  # a warning, and a full disk; it takes no presentation state at all

    def take(event):
        taken.append((event.dataset.Modality, event.dataset.PatientID))
        return answers[event.dataset.Modality]

    entity = AE()
    for kind in (uid.SecondaryCaptureImageStorage, uid.ComprehensiveSRStorage):
        entity.add_supported_context(kind, uid.ImplicitVRLittleEndian)
    server = entity.start_server((LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, take)])
    send = f"OLD@{LOOPBACK}:{server.server_address[1]}"
    try:
        with clinic_in(tmp_path / "workspace", monkeypatch, watch=tmp_path / "share", send=send) as clinic:
            states = f"Not yet sent: 2 presentation states. {send} does not take {STATE.name}."
            reports = f"Not yet sent: 2 reports. {send} answers A700 (Refused: Out of Resources)."
            until(lambda: sorted(clinic.outbox.delays()) == [states, reports] and clinic.problems.messages())
            answers["SR"] = 0
            until(lambda: len(clinic.outbox.files()) == 2)
            assert sorted(own for own in taken if own[0] == "OT") == [("OT", "MRN-1"), ("OT", "MRN-2")]
            assert clinic.problems.messages()[0].startswith("no study.dcm: has no StudyInstanceUID")
            assert len(clinic.workspace.entries()) == 2
    finally:
        server.shutdown()
    with clinic_in(tmp_path / "workspace", monkeypatch) as clinic:
        assert clinic.outbox.delays() == ["Not yet sent: 2 presentation states. The server was started without --send."]
        Sender(clinic.outbox, Archive.parse(send)).send_next()
        assert "cannot be reached" in clinic.outbox.delays()[0]
        port = free_port()
        with receiving.receiving(clinic.inbox, LOOPBACK, port, []):  # as an archive that sends everything on
            Sender(clinic.outbox, Archive("SELF", LOOPBACK, port)).send_next()
        assert not clinic.outbox.files() and not clinic.inbox.files() and not clinic.problems.messages()


@pytest.mark.parametrize(
    "kind, convert, propose",
    [
        (uid.DigitalIntraOralXRayImageStorageForPresentation, ["dcmconv", "+ti"], "-xi"),
        (uid.DigitalXRayImageStorageForPresentation, ["dcmcjpeg"], "-xs"),
        (uid.ComputedRadiographyImageStorage, ["dcmcjpls"], "-xt"),
        (uid.VLPhotographicImageStorage, ["dcmcrle"], "-xr"),
        (uid.SecondaryCaptureImageStorage, ["dcmconv", "+td"], "-xd"),
    ],
)
def test_an_image_is_on_disk_as_it_was_sent_once_it_is_acknowledged(receiver, tmp_path, kind, convert, propose):
    (inbox, port), source, sent = receiver, radiograph(tmp_path / "a.dcm", SOPClassUID=kind), tmp_path / "b.dcm"
    subprocess.run([*convert, source, sent], check=True)
    assert store(port, [sent], propose) == {sent: True}
    (kept,) = inbox.files()
    assert pydicom.dcmread(kept).file_meta.TransferSyntaxUID == pydicom.dcmread(sent).file_meta.TransferSyntaxUID
    assert (read_pixels(kept) == read_pixels(source)).all()


def test_nothing_is_acknowledged_that_could_not_be_examined_or_kept(receiver, tmp_path):
    inbox, port = receiver
    ours = radiograph(tmp_path / "ours.dcm", Manufacturer="dinodental")
    files = [
        damaged(tmp_path / "short.dcm", 1),
        radiograph(tmp_path / "no study.dcm", StudyInstanceUID=None),
        radiograph(tmp_path / "volume.dcm", pixels=np.ones((2, 50, 50), np.uint16)),
    ]
    assert store(port, [*files, ours]) == {**dict.fromkeys(files, False), ours: True}
    assert not any(store(port, [radiograph(tmp_path / "ct.dcm", SOPClassUID=uid.CTImageStorage)]).values())
    causes = zip(("2 frames", "no StudyInstanceUID", "cut short"), inbox.problems.messages(), strict=True)
    assert all(cause in message and "MRN" not in message for cause, message in causes)
    inbox.folder.rmdir()  # so it is empty
    write(inbox.folder, "a file is in its place")
    assert store(port, [good := radiograph(tmp_path / "a.dcm")]) == {good: False}


def test_a_received_image_that_fails_is_kept_and_holds_up_no_other(tmp_path):
    def examine(path, name):
        if pydicom.dcmread(path).PatientID == "MRN-1":
            raise ValueError("MRN-1")

    inbox = Inbox(tmp_path / "inbox", examine, Problems())
    for number in (1, 2):
        inbox.put(radiograph(tmp_path / "a.dcm", number).read_bytes(), "an image")
    for _ in range(2):
        inbox.examine_next()
    assert [pydicom.dcmread(path).PatientID for path in inbox.files()] == ["MRN-1"]
    assert inbox.problems.messages()[0].endswith("could not be examined (ValueError). It will be tried again.")


def test_the_limit_on_size_is_for_each_image(receiver, tmp_path, monkeypatch):
    monkeypatch.setattr(receiving, "MEGABYTES", 1)
    (inbox, port), small = receiver, [radiograph(tmp_path / f"{n}.dcm", n) for n in range(1, 7)]
    large = radiograph(tmp_path / "large.dcm", pixels=np.zeros((800, 800), np.uint16))
    assert store(port, [*small, large]) == dict.fromkeys(small, True)
    assert store(port, [large], "-xd") == {large: False}  # which deflates to a few kilobytes
    assert len(inbox.files()) == 6 and all("above the limit" in message for message in inbox.problems.messages())


def test_only_listed_computers_are_heard_and_only_so_many_at_once(receiver):
    inbox, port = receiver
    entity = AE()
    entity.add_requested_context("1.2.840.10008.1.1")
    for address, is_listed in (("127.0.0.2", True), ("127.0.0.3", False)):
        association = entity.associate(LOOPBACK, port, bind_address=(address, 0))
        assert association.is_established == is_listed
        association.release()
    assert inbox.problems.messages() == ["127.0.0.3: may not send images. To allow it, give --dicom-from."]
    with ExitStack() as connections:
        for _ in range(receiving.ASSOCIATIONS):
            connections.enter_context(socket.create_connection((LOOPBACK, port)))
        assert not echoes(port)
    until(lambda: echoes(port), 20)


@pytest.mark.parametrize(
    "options, message",
    [
        (["--send", "pacs:104"], "TITLE@HOST:PORT"),
        (["--send", "A_TITLE_OF_17_CHR@pacs:104"], "up to 16"),
        (["--dicom-from", "127.0.0.2"], "--dicom-port"),
        (["--watch", "nowhere"], "no such folder"),
        (["--watch", "."], "overlaps the workspace"),
    ],
)
def test_options_that_cannot_work_are_refused(command, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    status, _, error = command("serve", TINY_MODEL, "--port", 0, *options)
    assert status == 2 and message in error and not any(tmp_path.iterdir())


def test_a_port_that_is_taken_is_refused(receiver):
    with pytest.raises(UserError, match="--dicom-port"), receiving.receiving(receiver[0], LOOPBACK, receiver[1], []):
        pass
