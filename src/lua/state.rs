//! A Lua state and its memory. Lua is built from the files in `puc/`, whose `glue.c` is the other
//! half of this module.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, Hasher};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use mlua_sys::{self as ffi, lua_State};

use super::run::Run;

/// Lua's values hold nothing wider than a pointer or a double.
const ALIGNMENT: usize = 8;
/// Lua's defaults for `setpause` and `setstepmul`.
const COLLECTOR_PERCENT: c_int = 200;

/// What Rust and the patched Lua both read and write. `glue.c` declares the first five fields too.
/// They are written all the time, so two interpreters' controls must not share a cache line.
#[repr(C, align(128))]
pub(super) struct Controls {
    /// How many more jumps and calls Lua makes before it asks whether the script may go on.
    pub countdown: Cell<c_int>,
    /// Whether Rust is running, rather than Lua. While it is, no call of Lua's interface raises an
    /// error: the memory limit is not enforced, and read-only tables can be written.
    pub is_in_host: Cell<bool>,
    has_tuned_collector: Cell<bool>,
    pub memory_limit: Cell<usize>,
    /// With more than this in use, the collector's next step is a full collection.
    collects_above: Cell<usize>,
    pub used_bytes: Cell<usize>,
    /// With more than this in use, the run becomes a large one. It is `usize::MAX` between runs.
    pub large_above: Cell<usize>,
    /// The `Run` that is in progress, if there is one.
    pub run: Cell<*const c_void>,
}

impl Controls {
    /// Called before the interpreter comes to hold this many bytes.
    #[inline]
    pub fn expect_use(&self, bytes: usize) {
        if bytes > self.large_above.get() {
            self.large_above.set(usize::MAX);
            // SAFETY: the threshold is set only within `State::enter`, whose run is alive until that returns.
            unsafe { &*self.run.get().cast::<Run>() }.become_large();
        }
    }
}

pub(super) struct State {
    main_thread: NonNull<lua_State>,
    /// This struct owns the controls. They are not in a `Box` because Lua holds a pointer to them too.
    controls: NonNull<Controls>,
}

// SAFETY: a Lua state belongs to no thread, and all that points into this one moves with it.
unsafe impl Send for State {}

impl State {
    pub fn new() -> Self {
        let controls = NonNull::from(Box::leak(Box::new(Controls {
            countdown: Cell::new(0),
            is_in_host: Cell::new(true),
            has_tuned_collector: Cell::new(false),
            memory_limit: Cell::new(usize::MAX),
            collects_above: Cell::new(usize::MAX),
            used_bytes: Cell::new(0),
            large_above: Cell::new(usize::MAX),
            run: Cell::new(ptr::null()),
        })));
        // SAFETY: the controls are freed only after the state is closed.
        let main_thread = unsafe { ffi::lua_newstate(reallocate, controls.as_ptr().cast()) };
        Self {
            main_thread: NonNull::new(main_thread).expect("allocating does not fail"),
            controls,
        }
    }

    #[inline]
    pub fn main_thread(&self) -> *mut lua_State {
        self.main_thread.as_ptr()
    }

    #[inline]
    pub fn controls(&self) -> &Controls {
        // SAFETY: they live as long as the state, and are only changed through their cells.
        unsafe { self.controls.as_ref() }
    }

    #[inline]
    pub fn limit_memory(&mut self, bytes: usize) {
        if self.controls().memory_limit.replace(bytes) != bytes {
            self.plan_full_collection();
        }
    }

    pub fn collect(&mut self) {
        self.command_collector(ffi::LUA_GCCOLLECT, 0);
        self.plan_full_collection();
    }

    /// Undoes whatever a script has set with `collectgarbage`.
    #[inline]
    pub fn reset_collector(&mut self) {
        if self.controls().has_tuned_collector.take() {
            self.command_collector(ffi::LUA_GCSETPAUSE, COLLECTOR_PERCENT);
            self.command_collector(ffi::LUA_GCSETSTEPMUL, COLLECTOR_PERCENT);
            self.command_collector(ffi::LUA_GCRESTART, 0);
        }
    }

    fn plan_full_collection(&self) {
        let controls = self.controls();
        let halfway = (controls.used_bytes.get()).midpoint(controls.memory_limit.get());
        controls.collects_above.set(halfway);
    }

    fn command_collector(&mut self, command: c_int, argument: c_int) {
        // SAFETY: nothing is running, and no value has a finalizer, since there is no full userdata.
        unsafe { ffi::lua_gc(self.main_thread(), command, argument) };
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: both were made by `new`, and nothing uses them after this.
        unsafe {
            ffi::lua_close(self.main_thread());
            drop(Box::from_raw(self.controls.as_ptr()));
        }
    }
}

/// Lua's allocator. Lua has checked the memory limit by the time that it calls this.
unsafe extern "C" fn reallocate(
    controls: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    let layout =
        |size| Layout::from_size_align(size, ALIGNMENT).expect("sizes are within the limit");
    // SAFETY: Lua passes the state's controls, and a block with the size that it was allocated at.
    // The size is 0 exactly when there is no block.
    unsafe {
        let controls = &*controls.cast::<Controls>();
        let used = controls.used_bytes.get() - old_size + new_size;
        controls.expect_use(used);
        controls.used_bytes.set(used);
        let resized = match (old_size, new_size) {
            (0, 0) => return ptr::null_mut(),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                return ptr::null_mut();
            }
            (0, _) => alloc::alloc(layout(new_size)),
            _ => alloc::realloc(block.cast(), layout(old_size), layout(new_size).size()),
        };
        if resized.is_null() {
            alloc::handle_alloc_error(layout(new_size));
        }
        resized.cast()
    }
}

/// The hash that Lua finds a string's interned copy by. Scripts cannot observe it.
#[unsafe(no_mangle)]
unsafe extern "C" fn shardine_intern_hash(start: *const u8, len: usize) -> u32 {
    static SEEDS: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
    let mut hasher = SEEDS.build_hasher();
    if len > 0 {
        // SAFETY: Lua passes the bytes of a string. Only an empty one may have a null pointer.
        hasher.write(unsafe { std::slice::from_raw_parts(start, len) });
    }
    hasher.finish() as u32
}
