"""The authorization modes, as `kube-apiserver --authorization-mode` spells them."""

from kubejam_base.errors import BadInput

ALWAYS_ALLOW = "AlwaysAllow"
NODE = "Node"
RBAC = "RBAC"
NOT_ENFORCED = (
    "kubejam does not enforce RBAC unless its authorization mode is Node,RBAC: "
    "every authenticated user may do everything"
)

_MODES = (ALWAYS_ALLOW, "AlwaysDeny", NODE, RBAC)
_NOT_EMULATED = ("ABAC", "Webhook")


def parse_modes(text: str) -> tuple[str, ...]:
    """Return the modes in a comma-separated list, or raise BadInput."""
    modes = tuple(mode.strip() for mode in text.split(","))
    for mode in modes:
        if mode not in _MODES:
            problem = "kubejam does not emulate the" if mode in _NOT_EMULATED else "there is no"
            raise BadInput(f'{problem} authorization mode "{mode}"; choose from: {", ".join(_MODES)}')
        if modes.count(mode) > 1:
            raise BadInput(f'the authorization mode "{mode}" is given twice')
    return modes
