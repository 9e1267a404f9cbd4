const { total } = require("./cart");

require("node:http")
  .createServer((request, response) => response.end(`${total([0.1, 0.2])}\n`))
  .listen(3000, "127.0.0.1");
