// Preloaded into the reference HTTP server, which would listen on every interface. It binds a free
// loopback port instead, and prints it.
const { process } = globalThis;
const { Server } = process.getBuiltinModule("node:net");
const listen = Server.prototype.listen;

/** @this {import("node:net").Server} */
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    process.stdout.write(`port ${this.address().port}\n`);
  });
};
