"""``--dicom-port``: the receiver, which answers C-ECHO and hands what C-STORE brings to the inbox."""

import socket
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from socketserver import BaseServer
from typing import Any

from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import AssociationServer

from dinodental.errors import UserError
from dinodental.images.dicom import decoded_syntaxes
from dinodental.server.clinic.inbox import Inbox, Unusable
from dinodental.server.clinic.outbox import RESULT_CLASSES, TITLE
from dinodental.server.guards import MEGABYTES

IMAGE_CLASSES = (
    uid.DigitalIntraOralXRayImageStorageForPresentation,
    uid.DigitalIntraOralXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForPresentation,  # panoramics too
    uid.DigitalXRayImageStorageForProcessing,
    uid.ComputedRadiographyImageStorage,
    uid.VLPhotographicImageStorage,
    uid.VLEndoscopicImageStorage,  # as some intra-oral cameras have it
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,  # these three with one frame
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
ASSOCIATIONS = 8  # at once; as many again are told to try later, and further connections are closed
SILENCE_SECONDS = 60
LOOPBACK = "127.0.0.1"
TOO_LARGE = f"is above the limit of {MEGABYTES} MB."


def addresses_of(host: str) -> set[str]:
    """The IPv4 addresses that a name has now. It may have none while its computer is off."""
    with suppress(OSError, UnicodeError):
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None, socket.AF_INET)}
    return set()


class _Receiver(AssociationServer):
    request_queue_size = 2 * ASSOCIATIONS

    def __init__(self, *arguments: Any, inbox: Inbox, senders: Sequence[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.inbox, self.senders = inbox, senders
        self.bind(evt.EVT_CONN_OPEN, self._limit_size)
        self.bind(evt.EVT_CONN_CLOSE, _free_place)
        self.bind(evt.EVT_C_STORE, self._store)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Nothing is read from a computer that is not listed."""
        address = client_address[0]
        if address != LOOPBACK and not any(address in addresses_of(host) for host in self.senders):
            self.inbox.problems.note(address, f"{address}: may not send images. To allow it, give --dicom-from.")
            return False
        request.settimeout(SILENCE_SECONDS)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return len(self.active_associations) < 2 * ASSOCIATIONS

    def _limit_size(self, event: Any) -> None:
        """pynetdicom holds a message of any length in memory, so its reads are counted from one answer to the next."""
        connection, read, received = event.assoc.dul.socket, event.assoc.dul.socket.recv, 0

        def read_within_limit(length: int) -> bytearray:
            nonlocal received
            received += length
            if received > MEGABYTES << 20:
                self._refuse(f"{_name(event)}: {TOO_LARGE}")
                raise OSError(TOO_LARGE)
            return read(length)

        def count_anew(_: Any) -> None:
            nonlocal received
            received = 0

        connection.recv = read_within_limit
        event.assoc.bind(evt.EVT_DIMSE_SENT, count_anew)

    def _store(self, event: Any) -> int:
        name = _name(event)
        try:
            if event.context.transfer_syntax.is_deflated:
                _require_small(event.encoded_dataset(include_meta=False), name)
            self.inbox.put(event.encoded_dataset(), name)
        except Unusable as error:
            self._refuse(str(error))
            return CANNOT_UNDERSTAND
        except (UserError, OSError) as error:  # of the disk
            self._refuse(f"{name}: could not be stored. {error}")
            return OUT_OF_RESOURCES
        return SUCCESS

    def _refuse(self, message: str) -> None:
        self.inbox.problems.note(message, f"Refused {message}")


def _free_place(event: Any) -> None:
    """A connection that closes without a request, as a monitor's does, would count against the limit for 30 seconds."""
    if event.assoc.requestor.primitive is None:
        event.assoc.dul.to_user_queue.put(None)


def _name(event: Any) -> str:
    return f"an image from {event.assoc.requestor.address} at {time.strftime('%Y-%m-%d %H:%M:%S')}"


def _require_small(deflated: bytes, name: str) -> None:
    with suppress(zlib.error):  # reading it will tell what is wrong
        if len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, MEGABYTES << 20)) == MEGABYTES << 20:
            raise Unusable(f"{name}: {TOO_LARGE}")


@contextmanager
def receiving(inbox: Inbox, host: str, port: int, senders: Sequence[str]) -> Iterator[int]:
    """Yields the port. It answers to any called title, and to this computer and the ``senders``."""
    entity = AE(TITLE)
    entity.maximum_associations, entity.network_timeout = ASSOCIATIONS, SILENCE_SECONDS
    # Our own classes are accepted so that an archive which forwards everything is not left with errors.
    for kind in (Verification, *IMAGE_CLASSES, *RESULT_CLASSES):
        entity.add_supported_context(kind, decoded_syntaxes())
    try:
        server = entity.make_server((host, port), server_class=_Receiver, inbox=inbox, senders=senders)
    except OSError as error:
        raise UserError(f"--dicom-port {port}: cannot be listened on ({error.strerror}). Choose another.") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server.server_address[1]
    finally:
        BaseServer.shutdown(server)  # pynetdicom's own is only for the servers that it starts
        server.server_close()
        entity.shutdown()
