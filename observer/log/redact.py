"""Takes secret-shaped values out of arguments before they reach the disk.

The arguments are searched as one text, joined by NUL, so that one pattern serves a flag and its value as
two arguments and inside a shell's script. No pattern removes a NUL, and each takes linear time.
"""

import re
from collections.abc import Mapping
from functools import cache, partial

from fumehood.policy.environment import SECRET_WORDS

REDACTED = "[redacted]"

_WORDS = rf"{SECRET_WORDS}|cookie|[_;]pwd|_pat\b|(?<!by)(?<!com)(?<!ask)pass(?:phrase|code)?(?![a-z])"
# How the names end that hold such a word, but say only where a secret is, or have nothing to do with one.
_INNOCENT = (
    r"file|path|dir|jar|stdin|name|type|helper|error|count|length|size|limit|config_key_\d+"
    r"|key(?:word|board|ring|server|map)s?|(?:max|num)[_-]?tokens|tokeniz\w{1,5}|monkey"
)
_WORD_START = r"(?<![\w.-])"
_SORT_KEY = r"--key[= \0]\d\d?(?:,\d\d?[a-z]?|[a-z])?(?![^\s\0])|key=(?:lambda|len|int|str|abs)\b"
_NAME = (
    rf"{_WORD_START}(?=[\w.-]*?(?:{_WORDS}))"
    rf"(?!--no-|{_SORT_KEY}|[\w.-]*?(?:{_INNOCENT})(?![\w.-]))[\w.-]++"
)
_GAP = r"(?:\0|(?:[ \t]|\\\n)++)"
# The first three are how a quote looks inside other quotes.
_QUOTE = r"""(?:'"'"'|'\\''|\\"|["'])"""
_NO_EXPANSION = r'(?!"?\$(?:[({]|(?-i:[A-Z_]{2,})\b))'
_BARE = r"""(?:[^\s\0"'&;|)\\]|\\[^\s\0"'])++"""
_TOKEN_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xapp-|npm_(?!config_|package_)"
    r"|pypi-|hf_(?![a-z]+_)|dckr_pat_|A[KS]IA|AIza|ya29\.|eyJ"
)
# Short flags mean a secret only to certain programs. Each entry is what stands just before the secret.
_BY_PROGRAM = {
    "curl": rf"(?:-[fiksvLS]*+[uU]{_GAP}?|--(?:proxy-)?user(?:=|{_GAP}))"
    rf"(?:(?={_QUOTE})|[^\s\0:]*+:)|-b{_GAP}",
    "mysql|mysqldump|mysqladmin|mariadb|mariadb-dump|7z|7za": r"-p(?![\s\0]|\d+:\d)",
    rf"(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|az|oc){_GAP}login": rf"-p(?:=|{_GAP})?",
    "mongosh|mongodump|mongorestore": rf"-p{_GAP}",
    "redis-cli": rf"-a{_GAP}",
    "ldap(?:search|add|modify|delete|whoami)": rf"-w{_GAP}",
    "zip|unzip|sqlcmd": rf"-P{_GAP}",
    "openssl": rf"pass:|-k{_GAP}",
    rf"gh{_GAP}secret": rf"(?:-b|--body)(?:=|{_GAP})",
}
# A program's arguments: the rest of the list, or in a script the rest of that command.
_ARGUMENTS = r"""(?:\0(?s:.*)|[ \t](?:"[^"\0]*+(?:"|\Z)|'[^'\0]*+(?:'|\Z)|\\\n|[^;&|\n\0])*+)"""
_PROGRAMS = "|".join(_BY_PROGRAM)
# Searched in lower case, which is several times as quick as ignoring case.
_SUSPECT = re.compile(
    rf"{_WORDS}|://|@tcp\(|identified|sshpass|{_TOKEN_PREFIXES.lower()}|{_PROGRAMS}".replace(_GAP, "[^!-~]+")
)


def _quoted(is_cut: bool) -> str:
    """A quote with a space or the like after it closes the text before, as in `grep "token=" file`."""
    end = r"(?:(?P=quote)|\Z)" if is_cut else "(?P=quote)"
    return rf"(?P<quote>(?>{_QUOTE}))(?![\s;)])(?:(?!(?P=quote))\\?[^\0])*+{end}"


def _value(is_cut: bool) -> str:
    return rf"{_NO_EXPANSION}(?:(?<=\0)[^\0]++|{_quoted(is_cut)}|{_BARE})"


@cache  # on first use, which most starts never reach
def _patterns(is_cut: bool) -> list[re.Pattern[str]]:
    """In each, the first group is kept and the rest of the match goes."""
    value, quoted = _value(is_cut), _quoted(is_cut)
    scheme = r"(?:(?:bearer|basic|token|digest|negotiate|apikey|bot) ++)?+"
    sources = [
        r"(-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----)(?:(?!-----END)[^\0])++",
        # URLs: a token as the user, a password, one with a slash in it, and secrets further on.
        r"(https?://)(?=[a-z_-]*+\d)[\w-]{20,}+(?=(?::|:x-oauth-basic)?@)",
        r"(://[^\s\0/:\[]*+:)[^\s\0/]+(?=@(?!sha\d+:))",
        r"(://[^\s\0/:@\[]*+:)(?!\d++[/?#]|\[redacted)[^\s\0@]{1,128}+(?=@(?!sha\d+:))",
        rf"({_WORD_START}[\w.-]++:)[^\s\0@]{{1,128}}+(?=@tcp\()",
        r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/)[\w/-]++",
        rf"([?&;](?:sig|(?:x-\w{{1,8}}-)?signature)=|[?&;]pwd=){value}",
        # NAME=VALUE as a whole argument may hold spaces, unless it is the start of a shell's script.
        rf"(?<![^\0])(?<!-c\0)(?<!-[a-z]c\0)({_NAME}=)[^\s\0]++(?: [^=;&|\0]*+)?(?![^\0])",
        rf"({_NAME}=)(?!=){value}",
        rf"({_NAME}{_QUOTE}? ?[:=] ?){_NO_EXPANSION}{quoted}",
        r"""(\bcookie: ?)[^\0\n"'\\]++""",
        # Headers and YAML. Only after -H may the colon lack its space: `auth.py:12` is no secret.
        rf"((?:-H|--header)(?:=|{_GAP})?{_QUOTE}?{_NAME}: ?+{scheme}){value}",
        rf"(?!auth: [a-z]+ )({_NAME}: {scheme}){value}",
        rf"((?=-){_NAME}\0|(?=--){_NAME}(?!\0){_GAP})(?!-){value}",
        rf"(\bset{_GAP}(?://[^\s\0:]{{1,256}}+:)?{_NAME}{_GAP})(?!-){value}",
        rf"(\b(?:identified by|password) ){quoted}",
        # Only the first -p is its own: the next belongs to ssh.
        rf"(\bsshpass{_GAP}(?:-v{_GAP})?-p{_GAP}?){value}",
        rf"{_WORD_START}()(?-i:{_TOKEN_PREFIXES})(?=[\w.-]*?(?-i:\d|[a-z][A-Z]|[A-Z]{{16}}))[\w.-]{{16,}}",
    ]
    if is_cut:
        # What would have given these away is lost: the @ after a password, and a token's length.
        sources += [
            r"(://)[^\s\0/]++\Z",
            r"(:)(?!//)[^\s\0]{1,128}+\Z",
            rf"{_WORD_START}()(?-i:{_TOKEN_PREFIXES})[\w.-]++\Z",
        ]
    return [re.compile(source, re.IGNORECASE) for source in sources]


def _redact_short_flags(command: re.Match[str], lead: str, is_cut: bool) -> str:
    text = command[0]
    # In an argument of its own, the secret may hold any character.
    for start, secret in (
        (r"(?<=\0)", r"[^\0]++"),
        (r"(?<=\s)", _value(is_cut)),
    ):
        text = re.sub(rf"{start}((?>{lead}))(?!(?<=[\s\0])-){secret}", rf"\1{REDACTED}", text)
    return text


def redact(argv: list[str], *, is_cut: bool = False) -> list[str]:
    """`is_cut`: the last argument may stop in the middle of a secret."""
    text = "\0".join(argv)
    if not text or not (is_cut or _SUSPECT.search(text.lower())):
        return argv
    for program, lead in _BY_PROGRAM.items():
        within = partial(_redact_short_flags, lead=lead, is_cut=is_cut)
        text = re.sub(rf"{_WORD_START}(?:{program}){_ARGUMENTS}", within, text)
    for pattern in _patterns(is_cut):
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text.split("\0")


def redact_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: redact([f"{name}={value}"])[0].partition("=")[2] for name, value in labels.items()}
