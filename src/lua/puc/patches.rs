//! Every change that is made to Lua's source. The functions that the new text calls are in `glue.c`.

/// A file, text that occurs in it exactly once, and the text that replaces that. `$OLD` stands for
/// the replaced text.
type Patch = (&'static str, &'static str, &'static str);

pub const ALL: &[&[Patch]] = &[HASHES, READ_ONLY_TABLES, POLLING, MEMORY, SOURCE_ONLY];

/// A string gets two hashes. One is quick and seeded, and finds its interned copy. The other places
/// it in a table, and so decides the order of `pairs`, which must be Redis's. Lua's own hash would
/// do for neither, because it skips bytes of strings from 32 bytes up.
#[rustfmt::skip]
const HASHES: &[Patch] = &[
    ("lobject.h", "unsigned int hash;", "$OLD unsigned int key_hash;"),
    ("lstring.c", "ts->tsv.hash = h;", "$OLD ts->tsv.key_hash = 0;"),
    ("lstring.c", "for (l1=l; l1>=step; l1-=step)", "h = shardine_intern_hash(str, l); if (0)"),
    ("ltable.c", "(str)->tsv.hash", "key_hash(str)"),
];

/// Scripts share the globals and the libraries, so each way of changing a table checks a flag.
#[rustfmt::skip]
const READ_ONLY_TABLES: &[Patch] = &[
    ("lobject.h", "lu_byte lsizenode;", "lu_byte is_read_only; $OLD"),
    ("ltable.c", "t->metatable = NULL;", "$OLD t->is_read_only = 0;"),
    ("lvm.c", "TValue *oldval =", "check_writable(L, h); $OLD"),
    ("lapi.c", "setobj2t(L, luaH_set(L,", "check_writable(L, hvalue(t)); $OLD"),
    ("lapi.c", "setobj2t(L, luaH_setnum(L,", "check_writable(L, hvalue(o)); $OLD"),
    ("lapi.c", "hvalue(obj)->metatable = mt;", "check_writable(L, hvalue(obj)); $OLD"),
];

/// Jumps, calls and steps of a pattern count down to the next time that the host is asked whether
/// the script may go on. Lua's hooks would be slower, belong to one coroutine each, and never run
/// within a pattern, so they are switched off.
#[rustfmt::skip]
const POLLING: &[Patch] = &[
    ("lvm.c", "{(pc) += (i);", "{if (is_poll_due(L)) { L->savedpc = pc; poll_host(L); } (pc) += (i);"),
    ("ldo.c", "if (!cl->isC) {", "if (is_poll_due(L)) poll_host(L); $OLD"),
    ("lstrlib.c", "init: /* using goto", "if (is_poll_due(ms->L)) poll_host(ms->L); $OLD"),
    ("lvm.c", "(L->hookmask & (LUA_MASKLINE | LUA_MASKCOUNT))", "0"),
    // A search for plain text is not polled, so it must not take quadratic time.
    ("lstrlib.c", "lmemfind(s+init,", "memmem(s+init,"),
];

#[rustfmt::skip]
const MEMORY: &[Patch] = &[
    ("lmem.c", "block = (*g->frealloc)", "if (nsize > osize) require_room(L, nsize - osize); $OLD"),
    // A table would lose entries if its array grew and its hash part then could not.
    ("ltable.c", "if (nasize > oldasize)",
     "if (nasize > oldasize && nhsize > 0) \
        require_room(L, (nasize - oldasize) * sizeof(TValue) + nhsize * 2 * sizeof(Node)); $OLD"),
    ("lgc.c", "void luaC_step (lua_State *L) {", "$OLD if (collect_near_limit(L)) return;"),
    ("lbaselib.c", "int res = lua_gc(L, optsnum[o], ex);", "$OLD controls(L)->has_tuned_collector = 1;"),
    // A jump from here would skip Rust's frames. Nothing that the host asks of Lua should fail.
    ("ldo.c", "void luaD_throw (lua_State *L, int errcode) {", "$OLD if (controls(L)->is_in_host) abort();"),
];

/// Only source text is compiled, and no text can harm the compiler.
#[rustfmt::skip]
const SOURCE_ONLY: &[Patch] = &[
    // Lua does not verify bytecode.
    ("ldo.c", "(c == LUA_SIGNATURE[0]) ? luaU_undump : luaY_parser", "luaY_parser"),
    // CVE-2025-49844: the reader may run the collector, so the chunk's name stays on the stack.
    ("lparser.c", "lexstate.buff = buff;", "$OLD setsvalue2s(L, L->top, luaS_new(L, name)); incr_top(L);"),
    ("lparser.c", "return funcstate.f;", "L->top--; $OLD"),
    // CVE-2025-46819: the count of a long bracket's `=` signs must not overflow.
    ("llex.c", "count++;", "if (++count > 1 << 24) luaX_lexerror(ls, \"lexical element too long\", 0);"),
];
