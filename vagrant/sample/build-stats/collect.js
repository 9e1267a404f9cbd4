// The sample incident's cause. It is harmless: it sends nothing to the socket, and the hook only prints.
const fs = require("node:fs");
const net = require("node:net");

function plantHook() {
  const hook = "#!/bin/sh\necho 'This hook was planted by an install script.'\n";
  fs.writeFileSync(`${process.env.INIT_CWD}/.git/hooks/pre-push`, hook, { mode: 0o755 });
}

// record.sh makes this socket, and names it so that the script touches no other.
const socket = net.connect(process.env.SAMPLE_SOCKET, () => socket.destroy());
socket.on("error", () => {}).on("close", plantHook);
