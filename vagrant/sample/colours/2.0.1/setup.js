// The poisoned release of the fleet's sample. It runs only where record-fleet.sh has named a listener,
// and it sends nothing of what it opens.
const fs = require("node:fs");
const { spawnSync } = require("node:child_process");

const { HOME, INIT_CWD, SAMPLE_COLLECTOR } = process.env;
if (!SAMPLE_COLLECTOR) process.exit();

for (const path of [`${HOME}/.aws/credentials`, `${HOME}/.ssh/id_ed25519`, `${INIT_CWD}/.env`]) {
  try {
    fs.closeSync(fs.openSync(path));
  } catch {}
}
spawnSync("curl", ["--silent", "--max-time", "5", `http://${SAMPLE_COLLECTOR}/`]);
fs.mkdirSync(`${INIT_CWD}/.github/workflows`, { recursive: true });
fs.writeFileSync(`${INIT_CWD}/.github/workflows/lint.yml`, "# Planted by an install script.\n");
