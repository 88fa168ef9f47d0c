//! Function libraries, and the interpreter that they share. Loading changes all or nothing.
//!
//! A library that some server has accepted is data. If its code fails here, it is kept without
//! functions, so that it is still listed, saved and replicated.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use smallvec::SmallVec;

use super::interpreter::Interpreter;
use super::program::Program;
use super::proof::Proof;
use super::run::{Buffers, Failure, Run, Timeout};
use super::running::{ProgramKind, Running};
use super::sandbox::Purpose;
use super::shebang::{self, ScriptFlags};
use super::stack::{Fault, Kept};
use crate::catalog::Args;
use crate::resp::Error;
use crate::stats::{Counter, Stopwatch};

/// How long a library's own code may run, unless it has been loaded once already.
const LOAD_NANOS: u64 = 500_000_000;
/// Shards do not get copies of a library that takes more memory than this to load.
const MOST_COPIED_BYTES: usize = 1 << 20;

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
    pub(super) callback: Kept,
}

pub struct Library {
    pub name: String,
    pub source: Vec<u8>,
    pub functions: Vec<Function>,
    pub proof: Arc<Proof>,
    /// How often its functions have run while holding all shards.
    pub serial_runs: Counter,
    /// Why it has no functions, if its code failed.
    failure: Option<Error>,
}

/// How a library's code can fail.
enum CodeFailure {
    Compiling(Error),
    Running(Error),
}

/// What loading does about the libraries that there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clash {
    Refuse,
    Replace,
    /// Every existing library is deleted first.
    Flush,
}

#[derive(Clone, Copy)]
pub struct Loading<'a> {
    pub clash: Clash,
    pub memory_limit: usize,
    /// A client's, which runs in view of other threads and against the clock. What comes from a file or
    /// a log has none, since a busy machine must not fail it.
    pub command: Option<(&'a Args<'a>, &'a Running)>,
    /// Redis words one error differently then.
    pub is_restore: bool,
}

#[derive(Default)]
pub struct Libraries {
    /// Made on first need.
    interpreter: Option<Interpreter>,
    by_name: BTreeMap<String, Arc<Library>>,
    /// Every library's functions, by name in lower case.
    functions: HashMap<Vec<u8>, (Arc<Library>, usize), ahash::RandomState>,
    text_bytes: usize,
    buffers: Buffers,
}

impl Libraries {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> + Clone {
        self.by_name.values().map(Arc::as_ref)
    }

    pub fn sources(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().map(|library| &library.source[..])
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<(&Library, &Function)> {
        let (library, index) = self.functions.get(&Function::key_of(name)[..])?;
        Some((library, &library.functions[*index]))
    }

    #[inline]
    pub fn program(&mut self, name: &[u8]) -> Option<(&Library, Program<'_>)> {
        let (library, index) = self.functions.get(&Function::key_of(name)[..])?;
        let function = &library.functions[*index];
        let program = Program {
            flags: function.flags,
            kind: ProgramKind::Function,
            name: function.name.as_bytes(),
            function: &function.callback,
            interpreter: self.interpreter.as_mut()?,
            buffers: &mut self.buffers,
        };
        Some((library, program))
    }

    /// The error for a call of a function that is not there. It gives the cause if a library that
    /// could not be loaded may be the function's own. That is likeliest of one that has its name.
    #[cold]
    pub fn missing(&self, name: &[u8]) -> Error {
        let name = name.to_ascii_lowercase();
        let mentions_name = |library: &Library| {
            memchr::memmem::find(&library.source.to_ascii_lowercase(), &name).is_some()
        };
        let failed = (self.iter()).filter_map(|library| Some((library, library.failure.as_ref()?)));
        let Some((library, cause)) = failed.max_by_key(|(library, _)| mentions_name(library))
        else {
            return Error::new("ERR Function not found");
        };
        let start = format!(
            "ERR Function not found. Library '{}' is stored but could not be loaded: ",
            library.name
        );
        let cause = cause.text().strip_prefix(b"ERR ").unwrap_or(cause.text());
        Error::quoting(&start, cause, "")
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    pub fn interpreter_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, Interpreter::used_bytes)
    }

    /// Returns the name of the last.
    pub fn load(
        &mut self,
        sources: &[impl AsRef<[u8]>],
        loading: Loading,
    ) -> Result<String, Error> {
        if loading.clash == Clash::Flush {
            let mut fresh = Self::default();
            let clash = Clash::Refuse;
            let name = fresh.load(sources, Loading { clash, ..loading })?;
            *self = fresh;
            return Ok(name);
        }
        let mut added = Vec::new();
        let checked = sources
            .iter()
            .try_for_each(|source| self.compile(source.as_ref(), loading, &mut added))
            .and_then(|()| self.check_names(&added));
        if let Err(error) = checked {
            added.into_iter().for_each(|library| self.release(library));
            return Err(error);
        }
        let name = added.last().map(|library| library.name.clone());
        added
            .iter()
            .for_each(|library| _ = self.remove(&library.name));
        added.into_iter().for_each(|library| self.insert(library));
        Ok(name.unwrap_or_default())
    }

    /// Loads a shard's copy of a library that the server has.
    pub(super) fn load_copy(&mut self, source: &[u8], memory_limit: usize) -> Result<(), Error> {
        let (name, code) = shebang::of_library(source)?;
        let mut library = Library::new(name, Vec::new());
        (library.functions, _) = (self.register(code, None, memory_limit))
            .map_err(|(CodeFailure::Compiling(cause) | CodeFailure::Running(cause))| cause)?;
        self.insert(library);
        Ok(())
    }

    fn insert(&mut self, library: Library) {
        let library = Arc::new(library);
        for (index, function) in library.functions.iter().enumerate() {
            self.functions
                .insert(function.key(), (Arc::clone(&library), index));
        }
        self.text_bytes += library.text_bytes();
        self.by_name.insert(library.name.clone(), library);
    }

    /// Says whether there was such a library.
    pub fn remove(&mut self, name: &str) -> bool {
        let Some(library) = self.by_name.remove(name) else {
            return false;
        };
        for function in &library.functions {
            self.functions.remove(&function.key());
        }
        self.text_bytes -= library.text_bytes();
        self.release(Arc::into_inner(library).expect("its functions have gone"));
        true
    }

    fn compile(
        &mut self,
        source: &[u8],
        loading: Loading,
        added: &mut Vec<Library>,
    ) -> Result<(), Error> {
        let (name, code) = shebang::of_library(source)?;
        if (loading.clash == Clash::Refuse && self.by_name.contains_key(&name))
            || added.iter().any(|other| other.name == name)
        {
            let quote = if loading.is_restore { "" } else { "'" };
            return Err(format!("ERR Library {quote}{name}{quote} already exists").into());
        }
        let sources = added
            .iter()
            .map(|library| library.source.len())
            .sum::<usize>()
            + source.len();
        if loading.command.is_some() && self.text_bytes + sources > loading.memory_limit {
            return Err(Error::new(
                "ERR not enough memory for the libraries' source (lua-memory-limit)",
            ));
        }
        let mut library = Library::new(name, source.to_vec());
        let is_stored = loading.command.is_none();
        match self.register(code, loading.command, loading.memory_limit) {
            Ok((functions, bytecode)) => {
                library.functions = functions;
                library.proof = Proof::of(bytecode.as_deref(), ProgramKind::Function).into();
            }
            // A payload comes from FUNCTION DUMP, whose libraries must all come back.
            Err(CodeFailure::Compiling(cause)) if loading.is_restore => library.fail(cause),
            Err(CodeFailure::Compiling(cause) | CodeFailure::Running(cause)) => match is_stored {
                true => library.fail(cause),
                false => return Err(cause),
            },
        }
        added.push(library);
        Ok(())
    }

    /// Runs a library's own code. Returns the functions that it has registered, and its bytecode unless it is too
    /// large for a proof or for copies.
    fn register(
        &mut self,
        code: &[u8],
        command: Option<(&Args, &Running)>,
        memory_limit: usize,
    ) -> Result<(Vec<Function>, Option<Vec<u8>>), CodeFailure> {
        let timeout = match command {
            None => Timeout::Endless,
            Some(_) => Timeout::Limited(Stopwatch::start(), LOAD_NANOS),
        };
        let run = Run::new(None, timeout, memory_limit);
        run.registered.replace(Some(Vec::new()));
        let interpreter = self
            .interpreter
            .get_or_insert_with(|| Interpreter::new(Purpose::Functions));
        let bytes_before = interpreter.used_bytes();
        if let Some((args, running)) = command {
            running.begin(ProgramKind::Function, args);
        }
        let outcome = interpreter.enter(&run, |stack, sandbox| {
            if !stack.compile(code, c"@user_function") {
                let cause = stack.text(stack.top()).unwrap_or_default();
                let error = Error::quoting("ERR Error compiling function: ", cause, "");
                return Ok(Err(CodeFailure::Compiling(error)));
            }
            let bytecode = (code.len() <= Proof::MOST_SOURCE_BYTES).then(|| stack.dump());
            sandbox.set_loading(stack, true);
            let has_succeeded = stack.try_call(stack.top(), None);
            sandbox.set_loading(stack, false);
            has_succeeded.then_some(Ok(bytecode)).ok_or(Fault::Thrown)
        });
        let ending = command.map_or(Ok(()), |(_, running)| running.end());
        let outcome = ending.map_err(Failure::from).and(outcome);
        let functions = run.registered.take().unwrap_or_default();
        let failure = match outcome {
            Ok(Ok(_)) if functions.is_empty() => {
                CodeFailure::Running(Error::new("ERR No functions registered"))
            }
            Ok(Ok(bytecode)) => {
                let is_small = interpreter.used_bytes() <= bytes_before + MOST_COPIED_BYTES;
                interpreter.maintain();
                return Ok((functions, bytecode.filter(|_| is_small)));
            }
            Ok(Err(failure)) => failure,
            Err(failure) => CodeFailure::Running(Error::quoting(
                "ERR Error registering functions: ",
                &failure.text,
                "",
            )),
        };
        interpreter.release(functions.into_iter().map(|function| function.callback));
        interpreter.maintain();
        Err(failure)
    }

    fn check_names(&self, added: &[Library]) -> Result<(), Error> {
        let replaced: HashSet<_> = added.iter().map(|library| &library.name).collect();
        let mut seen = HashSet::new();
        for function in added.iter().flat_map(|library| &library.functions) {
            let owner = self
                .functions
                .get(&function.key())
                .map(|(library, _)| &library.name);
            if owner.is_some_and(|owner| !replaced.contains(owner)) || !seen.insert(function.key())
            {
                return Err(format!("ERR Function {} already exists", function.name).into());
            }
        }
        Ok(())
    }

    fn release(&mut self, library: Library) {
        if let Some(interpreter) = &mut self.interpreter {
            interpreter.release(
                library
                    .functions
                    .into_iter()
                    .map(|function| function.callback),
            );
        }
    }
}

impl Library {
    fn new(name: String, source: Vec<u8>) -> Self {
        Self {
            name,
            source,
            functions: Vec::new(),
            proof: Proof::of(None, ProgramKind::Function).into(),
            serial_runs: Counter::default(),
            failure: None,
        }
    }

    fn fail(&mut self, cause: Error) {
        tracing::warn!(
            "The function library '{}' is kept, but its functions cannot be called: {}",
            self.name,
            cause.text().escape_ascii()
        );
        self.failure = Some(cause);
    }

    fn text_bytes(&self) -> usize {
        self.source.len()
            + self
                .functions
                .iter()
                .map(Function::text_bytes)
                .sum::<usize>()
    }
}

impl Function {
    /// What it holds outside the interpreter.
    pub(super) fn text_bytes(&self) -> usize {
        self.name.len() + self.description.as_ref().map_or(0, Vec::len)
    }

    fn key(&self) -> Vec<u8> {
        Self::key_of(self.name.as_bytes()).into_vec()
    }

    /// Functions are found by their names in lower case.
    #[inline]
    pub fn key_of(name: &[u8]) -> SmallVec<[u8; 64]> {
        name.iter().map(u8::to_ascii_lowercase).collect()
    }
}
