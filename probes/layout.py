"""bpf/events.h in Python. Plain integers, since enum members are slow in the drain loop."""

from struct import Struct

# time, was, actor, pid, thread, number, verdict, kind, detail, flags, first_length, second_length
EVENT = Struct("<QQIIIiIHHHHH2x")
# owner, next, four verdicts, guarded, otherwise, outlook
CELL = Struct("<II4IIII")
# lost, last_exec, init_pid, pid_namespace, is_audited, limits_network
SESSION = Struct("<QIIIII4x")
# address, port
ADDRESS_KEY = Struct("<16sI")
# session, pid
PROCESS_KEY = Struct("<QQ")
# exec, forked
PROCESS = Struct("<II")
DEVICE_BYTES = 4

KIND_EXEC = 1
KIND_EXIT = 2
KIND_CREATE = 3
KIND_OPEN = 4
KIND_WRITE = 5
KIND_MAP = 6
KIND_ATTR = 7
KIND_DELETE = 8
KIND_RENAME = 9
KIND_LINK = 10
KIND_OUTCOME = 11
KIND_CONNECT_UNIX = 12
KIND_CONNECT_IP = 13
KIND_LISTEN = 14
KIND_DENIED = 15
KIND_FAILED = 16

ACTION_WRITE = 0
ACTION_READ = 1
ACTION_EXEC = 2
ACTION_CONNECT = 3
ACTION_CONNECT_IP = 4
ACTION_SIGNAL = 5
ACTION_TRACE = 6
ACTION_ADJUST = 7
ACTION_PROTOCOL = 8

ATTRIBUTE_MODE = 0
ATTRIBUTE_OWNER = 1
ATTRIBUTE_TIMES = 2
ATTRIBUTE_EXTENDED = 3

FLAG_FROM_INIT = 1 << 0
FLAG_PENDING = 1 << 1
FLAG_WAS_KNOWN = 1 << 2
FLAG_EXCHANGE = 1 << 3
FLAG_PATH_CUT = 1 << 4
FLAG_ARGV_CUT = 1 << 5
FLAG_UNRESOLVED = 1 << 6
FLAG_FOLLOW = 1 << 7
FLAG_GUARDED = 1 << 8
FLAG_MAY_CREATE = 1 << 9
FLAG_ENTRY = 1 << 10
FLAG_UNTIMED = 1 << 11
FLAG_LINK = 1 << 12
FLAG_SHARED = 1 << 13

VERDICT_RULE = 0xFFFF
VERDICT_ALLOW = 1 << 16
VERDICT_RECORD = 1 << 17
VERDICT_DEVICE = 1 << 18
VERDICT_EXPLICIT = 1 << 19
VERDICT_FINAL = 1 << 20
VERDICT_AUDIT = 1 << 21

STATE_START = 1
TABLE_PAGE_CELLS = 1024

PORT_ANY = 1 << 16
PORT_SOME = PORT_ANY + 1

REACH_REFUSED = 0
REACH_DIRECT = 1
REACH_GATEWAY = 2
REACH_NOBODY = 3
