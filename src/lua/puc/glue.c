/* Lua's patched source as one translation unit, with the functions that the patches call and the
 * few that Rust needs beyond Lua's own interface.
 *
 * Lua raises an error with longjmp, which must never skip a frame of Rust. So nothing fails while
 * Rust is running, and Rust's own errors are raised here, after it has returned. */

#define luaall_c
#define LUA_CORE
#define LUA_USE_POSIX
#define _GNU_SOURCE

#include <stdio.h>
#include <stdlib.h>

#include "lua.h"

/* These buffers are on the thread's stack, and 200 calls may nest. */
#undef LUAL_BUFFERSIZE
#define LUAL_BUFFERSIZE 2048
/* Redis lets `[[` stand within a long string. */
#undef LUA_COMPAT_LSTR
#undef lua_number2str
#define lua_number2str format_number
#undef lua_str2number
#define lua_str2number parse_number

#include "lauxlib.h"
#include "ldebug.h"
#include "ldo.h"
#include "lgc.h"
#include "lstate.h"

/* The first fields of `Controls` in `state.rs`, which describes them. */
typedef struct {
  int countdown;
  char is_in_host;
  char has_tuned_collector;
  size_t memory_limit;
  size_t collects_above;
} Controls;

#define controls(L) ((Controls *)G(L)->ud)
#define rarely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))

/* These are written in Rust. */
unsigned int shardine_intern_hash(const char *text, size_t len);
const char *shardine_poll(lua_State *L, Controls *controls);
int shardine_serve(lua_State *L, Controls *controls, void *native, int arguments);

/* Whole numbers are by far the most common, and the C library is slow for them. */
static void format_number(char *out, double number) {
  if (!(number >= 1 && number < 1e14 && number == (long long)number)) {
    sprintf(out, LUA_NUMBER_FMT, number);
    return;
  }
  for (long long rest = number; rest > 0; rest /= 10) out++;
  *out = '\0';
  for (long long rest = number; rest > 0; rest /= 10) *--out = '0' + rest % 10;
}

static double parse_number(const char *text, char **end) {
  long long whole = 0;
  int len = 0;
  while (len < 15 && text[len] >= '0' && text[len] <= '9') whole = whole * 10 + (text[len++] - '0');
  if (len == 0 || text[len] != '\0') return strtod(text, end);
  *end = (char *)text + len;
  return whole;
}

/* This hash costs several cycles a byte, so it waits until the string is used as a key. */
__attribute__((noinline)) static unsigned int compute_key_hash(TString *key) {
  const unsigned char *start = (const unsigned char *)getstr(key), *at = start + key->tsv.len;
  unsigned int hash = key->tsv.len;
  while (at > start) hash ^= hash * 32 + hash / 4 + *--at;
  return key->tsv.key_hash = hash;
}

static inline unsigned int key_hash(TString *key) {
  return rarely(key->tsv.key_hash == 0) ? compute_key_hash(key) : key->tsv.key_hash;
}

/* The host may write to any table. It never writes to one that a script has passed to it. */
static inline void check_writable(lua_State *L, const Table *table) {
  if (rarely(table->is_read_only) && !controls(L)->is_in_host)
    luaG_runerror(L, "Attempt to modify a readonly table");
}

#define is_poll_due(L) rarely(--controls(L)->countdown < 0)

/* No error handler is called, since the script may have no time or stack left to run one. */
COLD static void poll_host(lua_State *L) {
  const char *reason = shardine_poll(L, controls(L));
  if (reason == NULL) return;
  luaO_pushfstring(L, "%s", reason);
  luaD_throw(L, LUA_ERRRUN);
}

/* The host checks the limit for itself. An error that nothing would catch would end the process. */
static inline void require_room(lua_State *L, size_t bytes) {
  if (rarely(G(L)->totalbytes + bytes > controls(L)->memory_limit) && !controls(L)->is_in_host &&
      L->errorJmp != NULL)
    luaD_throw(L, LUA_ERRMEM);
}

/* The incremental collector falls far behind a script that makes large strings. */
static int collect_near_limit(lua_State *L) {
  if (G(L)->totalbytes <= controls(L)->collects_above) return 0;
  luaC_fullgc(L);
  controls(L)->collects_above = G(L)->totalbytes / 2 + controls(L)->memory_limit / 2;
  return 1;
}

#include "lapi.c"
#include "lcode.c"
#include "ldebug.c"
#include "ldo.c"
#include "ldump.c"
#include "lfunc.c"
#include "lgc.c"
#include "llex.c"
#include "lmem.c"
#include "lobject.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "lstring.c"
#include "ltable.c"
#include "ltm.c"
#include "lundump.c"
#include "lvm.c"
#include "lzio.c"

/* The libraries for files, processes, modules and debugging are not even compiled. */
#include "lauxlib.c"
#include "lbaselib.c"
#include "lmathlib.c"
#include "lstrlib.c"
#include "ltablib.c"

/* The body of every function that is written in Rust, whose address is the first upvalue. Rust gives
 * the number of its results, or -1 to raise the value at the top, or -2 for a lack of memory, or
 * -3 - N if the value at the top says what is wrong with argument N. */
int shardine_call_native(lua_State *L) {
  Controls *own = controls(L);
  own->is_in_host = 1;
  int outcome = shardine_serve(L, own, pvalue(&curr_func(L)->c.upvalue[0]), lua_gettop(L));
  own->is_in_host = 0;
  if (outcome >= 0) return outcome;
  if (outcome == -1) lua_error(L);
  if (outcome == -2) luaD_throw(L, LUA_ERRMEM);
  return luaL_argerror(L, -3 - outcome, lua_tostring(L, -1));
}

/* Makes room on the stack. Unlike `lua_checkstack`, it has no limit and so cannot fail. */
void shardine_reserve(lua_State *L, int slots) {
  luaD_checkstack(L, slots);
  if (L->ci->top - L->top < slots) L->ci->top = L->top + slots;
}

void shardine_make_read_only(lua_State *L, int table) {
  hvalue(index2adr(L, table))->is_read_only = 1;
}
