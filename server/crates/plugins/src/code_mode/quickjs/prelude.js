// Gives a script its globals. The value of this file is `install`, which the engine calls once.

/**
 * @param {{names: string[], args: string | null, began: number | null, valueBytes: number}} setup
 * @param {(name: string, json: string, stack: string) => void} call
 * @param {(text: string) => void} print
 */
globalThis.install = function ({ names, args, began, valueBytes }, call, print) {
  delete globalThis.install;
  const { Promise: NativePromise, Date: NativeDate, Error } = globalThis;
  const { parse, stringify } = JSON;
  /** @type {Map<number, {resolve(value: unknown): void, reject(error: Error): void, error: Error, json: string}>} */
  const waiting = new Map();
  /** @type {Set<Error>} Where the script made the promises that it has not settled. */
  const unsettled = new Set();
  let calls = 0;
  let now = began;

  /** @type {(error: Error, code: string, message: string) => Error} */
  const coded = (error, code, message) => Object.assign(error, { code, message });

  /** @type {(name: string) => (input?: object) => Promise<unknown>} */
  const tool =
    (name) =>
    (input = {}) => {
      // Made now, while the stack has the script's line.
      const error = new Error();
      const refuse = (code, message) => NativePromise.reject(coded(error, code, message));
      if (!names.includes(name))
        return refuse("TOOL_NOT_FOUND", `There is no tool \`${name}\`. Use one of: ${names.join(", ")}.`);
      const json = stringify(input) ?? "null";
      if (json.length > valueBytes) return refuse("TOOL_TOO_LARGE", "The arguments are over `code-mode.value_kb`.");
      const { promise, resolve, reject } = NativePromise.withResolvers();
      // While it holds the arguments, they count as the script's memory.
      waiting.set(calls, { resolve, reject, error, json });
      call(name, json, String(error.stack));
      calls++;
      return promise;
    };
  globalThis.tools = new Proxy(Object.fromEntries(names.map((name) => [name, tool(name)])), {
    get: (known, name) =>
      name in known || typeof name !== "string" || name === "then" || name === "toJSON" ? known[name] : tool(name),
  });

  /** @type {(key: string, value: unknown) => unknown} What JSON would lose or refuse. */
  function plain(key, value) {
    if (value instanceof Error) return `${value.code ?? value.name}: ${value.message}`;
    if (value instanceof NativePromise) return "[a promise: await it]";
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return typeof value === "bigint" || value instanceof RegExp ? String(value) : value;
  }

  /** @type {(value: unknown) => string} */
  function show(value) {
    /** @type {[unknown, unknown][]} The values around the one in hand, as given and as shown. */
    const around = [];
    /** @type {(this: unknown, key: string, given: unknown) => unknown} */
    function acyclic(key, given) {
      while (around.length && around.at(-1)[1] !== this) around.pop();
      const shown = plain(key, given);
      if (typeof shown !== "object") return shown;
      if (around.some((it) => it[0] === given)) return "[circular]";
      around.push([given, shown]);
      return shown;
    }
    const top = plain("", value);
    return (typeof top === "object" ? stringify(value, acyclic) : String(top)).toWellFormed();
  }

  /** @type {{line: number, value: unknown} | undefined} The script's latest `throw`. */
  let thrown;
  Object.defineProperty(globalThis, "__throwing", { value: (line, value) => (thrown = { line, value }).value });

  const log = (...values) => print(values.map(show).join(" "));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };
  if (args !== null) globalThis.args = args;

  globalThis.Promise = new Proxy(NativePromise, {
    get: (native, key) => (typeof native[key] === "function" ? native[key].bind(native) : native[key]),
    // The executor runs outside the native constructor, which would swallow an interrupt.
    construct(native, [executor], target) {
      const place = new Error();
      let ends;
      const promise = Reflect.construct(native, [(...both) => (ends = both)], target);
      const [resolve, reject] = ends.map((end) => (value) => {
        unsettled.delete(place);
        end(value);
      });
      unsettled.add(place);
      try {
        executor(resolve, reject);
      } catch (error) {
        reject(error);
      }
      return promise;
    },
  });

  // These tell of the clock and the collector, which differ from run to run.
  for (const name of ["performance", "WeakRef", "FinalizationRegistry"]) Reflect.deleteProperty(globalThis, name);
  if (began !== null) {
    NativeDate.now = () => now;
    globalThis.Date = NativeDate.prototype.constructor = new Proxy(NativeDate, {
      construct: (native, values, target) => Reflect.construct(native, values.length ? values : [now], target),
      apply: () => new NativeDate(now).toString(),
    });
    // A linear congruential generator of 64 bits, of which the top 53 are used.
    let state = BigInt(began);
    Math.random = () => {
      state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
      return Number(state >> 11n) / 2 ** 53;
    };
  }

  return {
    /** @type {(number: number, time: number, text: string, code?: string) => void} */
    reply(number, time, text, code) {
      const { resolve, reject, error } = waiting.get(number);
      waiting.delete(number);
      now = time;
      if (code) reject(coded(error, code, text));
      else resolve(parse(text));
    },
    /** @type {(value: unknown) => string} */
    result: (value) => (value === undefined ? "" : show(value)),
    /** @type {(value: unknown) => number | undefined} */
    thrownAt: (value) => (thrown && Object.is(thrown.value, value) ? thrown.line : undefined),
    stuck: () => String([...unsettled].pop()?.stack),
  };
};
