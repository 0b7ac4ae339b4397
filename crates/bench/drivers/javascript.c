/* Runs a script that exercises the interpreter, its objects, strings, regular expressions and sorting. */
#include "common.h"
#include "quickjs.h"

static const char script[] =
    "let seed = 7; const random = () => seed = (Math.imul(seed, 1103515245) + 12345) >>> 1;"
    "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }"
    "class Body { constructor(i) { this.x = i; this.y = i * i; this.vx = 0; this.vy = 1; }"
    "  pull(other) { const dx = other.x - this.x, dy = other.y - this.y, d = Math.sqrt(dx * dx + dy * dy) + 1;"
    "    this.vx += dx / (d * d * d); this.vy += dy / (d * d * d); } }"
    "const bodies = Array.from({length: 24}, (_, i) => new Body(i));"
    "for (let step = 0; step < 900; step++) for (const a of bodies) { for (const b of bodies) a.pull(b); a.x += a.vx; a.y += a.vy; }"
    "const words = []; for (let i = 0; i < 90000; i++) words.push((random() % 30000).toString(36));"
    "const counts = new Map(); for (const word of words) counts.set(word, (counts.get(word) ?? 0) + 1);"
    "const ranked = [...counts].sort((a, b) => b[1] - a[1] || (a[0] < b[0] ? -1 : 1));"
    "const text = words.join(' '), found = text.match(/\\b[a-f]\\d[a-z]\\b/g).length + text.replace(/(\\w)(\\w)/g, '$2$1').length;"
    "const sieve = new Uint8Array(1500000); let primes = 0;"
    "for (let i = 2; i < sieve.length; i++) if (!sieve[i]) { primes++; for (let j = 2 * i; j < sieve.length; j += i) sieve[j] = 1; }"
    "[fibonacci(31), bodies[3].x.toFixed(3), JSON.parse(JSON.stringify(ranked))[5], found, primes, 3n ** 2000n % 1000003n].join()";

int main(void) {
    JSContext *context = JS_NewContext(JS_NewRuntime());
    JSValue result = JS_Eval(context, script, sizeof script - 1, "script", JS_EVAL_TYPE_GLOBAL);
    if (JS_IsException(result)) fail("quickjs", JS_ToCString(context, JS_GetException(context)));
    puts(JS_ToCString(context, result));
    return 0;
}
