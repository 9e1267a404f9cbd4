"""A DNS server of the test's own, which notes each name that it is asked for."""

import socketserver
import threading
from contextlib import ExitStack, contextmanager

import dns.message
import dns.rcode
import dns.rrset


def _answer(server, wire):
    query = dns.message.from_wire(wire)
    response = dns.message.make_response(query, recursion_available=True)
    (question,) = query.question
    server.asked.append(name := question.name.to_text(omit_final_dot=True))
    if name not in server.names:
        response.set_rcode(dns.rcode.NXDOMAIN)
    for address in server.names.get(name, "").split():
        if question.rdtype.name == (kind := "AAAA" if ":" in address else "A"):
            response.answer.append(dns.rrset.from_text(question.name, 0, "IN", kind, address))
    return response.to_wire()


class _OverUdp(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(_answer(self.server, self.request[0]), self.client_address)


class _OverTcp(socketserver.StreamRequestHandler):
    def handle(self):
        while length := int.from_bytes(self.rfile.read(2)):
            wire = _answer(self.server, self.rfile.read(length))
            self.wfile.write(len(wire).to_bytes(2) + wire)


@contextmanager
def name_server(address, names):
    """`names` has each one's addresses, between spaces. Gives the list of the names that were asked for."""
    asked = []
    with ExitStack() as stack:
        for kind, handler in (
            (socketserver.UDPServer, _OverUdp),
            (socketserver.ThreadingTCPServer, _OverTcp),
        ):
            server = stack.enter_context(kind((address, 53), handler))
            server.names, server.asked, server.daemon_threads = names, asked, True
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
        yield asked
