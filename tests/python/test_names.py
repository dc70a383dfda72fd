"""The public names are promised for good, so none may go, or come by accident."""

import pkgutil

import concordia
import concordia.client
import pytest

PROMISED = {
    concordia: """Group Point Region Store Ticket View Error BusyError DamagedError DeviceError
        ExpiredError FullError IdentityError InvalidError LockedError NotFoundError SystemCallError
        UnsupportedError VoidError WaitTimeoutError""",
    concordia.Store: """acknowledge append close commit compact counter cut drop keep names read
        read_into region restore sealed set_cache size truncate write""",
    concordia.Region: "close mark mark_device",
    concordia.Ticket: "wait",
    concordia.Point: "epoch step history",
    concordia.View: "entry_bytes nbytes take",
    concordia.Group: "gather rank size timeout",
    concordia.client: "Completion ServerError Token llama_completion vllm_completion",
    concordia.client.Completion: "close finish_reason last_event resumes",
    concordia.client.Token: "id text",
}


@pytest.mark.parametrize("owner", PROMISED, ids=lambda owner: owner.__name__)
def test_the_public_names_are_those_promised(owner):
    names = getattr(owner, "__all__", None) or [name for name in vars(owner) if name[0] != "_"]
    assert sorted(names) == sorted(PROMISED[owner].split())


def test_every_other_module_is_private():
    packages = {"client", "transformers", "vllm"}
    folders = [*concordia.__path__, *(f"{concordia.__path__[0]}/{name}" for name in packages)]
    assert {each.name for each in pkgutil.iter_modules(folders) if each.name[0] != "_"} == packages
