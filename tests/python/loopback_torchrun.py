"""torchrun with a static rendezvous on a free port. Its own server would listen on every interface,
but it shares one that its process already has on that port."""

import socket
import sys

from torch.distributed import TCPStore, run

listener = socket.create_server(("127.0.0.1", 0))
address, port = listener.getsockname()
server = TCPStore(
    address,
    port,
    is_master=True,
    multi_tenant=True,
    wait_for_workers=False,
    master_listen_fd=listener.detach(),
)
run.main([f"--master-addr={address}", f"--master-port={port}", *sys.argv[1:]])
