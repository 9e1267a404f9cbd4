const assert = require("node:assert");
const test = require("node:test");
const { total } = require("./cart");

test("a total is in whole cents", () => assert.strictEqual(total([0.1, 0.2]), 0.3));
