"""Ubuntu lets only programs with an AppArmor profile use a user namespace. Agents' own sandboxes need one."""

import os

from fumehood.base.files import read_text

_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
_PROFILES = "/sys/kernel/security/apparmor/policy/profiles"
_PROFILE = "bwrap-userns-restrict"
_INSTALLED = f"/etc/apparmor.d/{_PROFILE}"

OBSTACLE = "until AppArmor has a profile that lets it use a user namespace; `fumehood doctor` has the fix"
# Ubuntu's own profile, which gives what bubblewrap starts no rights in the namespace.
FIX = (
    "apt install bubblewrap apparmor-profiles",
    f"test -e {_INSTALLED} || cp /usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/",
    f"apparmor_parser -r {_INSTALLED}",
)


def stops_bubblewrap() -> bool:
    try:
        return read_text(_SWITCH).strip() == "1" and not any(
            "bwrap" in name for name in os.listdir(_PROFILES)
        )
    except OSError:
        return False
