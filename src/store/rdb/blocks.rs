//! Reads a file as blocks of whole records, each of which can be decoded by itself, on any thread.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;

use super::fault::{Error, Fault, FaultKind, unsupported};
use super::foreign::Foreign;
use super::input::{Input, StoredString};
use super::layout::opcode;
use super::templates::Templates;
use super::{Checksum, Plain, Record, Version, foreign, record};
use crate::store::keyspace::DbIndex;

/// A block ends with the record that takes it to this size, if not before.
const BLOCK_BYTES: usize = 1 << 20;

pub struct Block {
    pub bytes: Bytes,
    /// Where the block starts in the file.
    pub offset: u64,
    pub version: Version,
    /// The database that is selected at its start.
    pub db: DbIndex,
    templates: Arc<Templates>,
}

impl Block {
    /// Shows `visit` each record, with the database that is selected once it has been read. `visit`
    /// may fail with a fault from decoding the record's value.
    #[inline]
    pub fn for_each<'a>(
        &'a self,
        mut visit: impl FnMut(DbIndex, Record<'a>) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let mut records = self.records();
        while let Some(record) = records.next_record()? {
            visit(records.db, record).map_err(|fault| fault.in_file(self.offset))?;
        }
        Ok(())
    }

    pub fn records(&self) -> Records<'_> {
        Records {
            block: self,
            input: Input::new(&self.bytes),
            db: self.db,
        }
    }
}

pub struct Records<'a> {
    block: &'a Block,
    input: Input<'a>,
    /// The database that is selected after the last record that was given.
    pub db: DbIndex,
}

impl<'a> Records<'a> {
    /// Takes the next record quickly, if it is a plain string entry.
    #[inline(always)]
    pub fn next_plain(&mut self) -> Option<Plain<'a>> {
        record::read_plain(&mut self.input)
    }

    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'a>>, Error> {
        if self.input.is_empty() {
            return Ok(None);
        }
        let input = &mut self.input;
        let block = self.block;
        let record = record::read(input, block.version, &block.templates, StoredString::expand)
            .map_err(|cause| input.fault(cause).in_file(block.offset))?;
        follow(&record, &mut self.db);
        Ok(Some(record))
    }
}

/// Tracks SELECT records. A database past the last is not selected, and no block holds any of its keys.
#[inline(always)]
fn follow(record: &Record, db: &mut DbIndex) {
    if let &Record::Select(index) = record {
        *db = DbIndex::new(index.cast_signed()).unwrap_or(*db);
    }
}

/// The blocks of a file. The checksum is verified before the last is given. It reads ahead, so
/// whatever follows the RDB must be taken from [`Self::into_rest`].
pub struct Blocks<R> {
    reader: R,
    version: Version,
    /// What has been read and not yet given.
    unread: Bytes,
    /// Where `unread` starts in the file.
    offset: u64,
    db: DbIndex,
    /// The selected database, if it is past the last that this server has.
    db_beyond: Option<u64>,
    /// The unsupported records that have been skipped, if skipping is allowed.
    foreign: Option<Vec<Error>>,
    templates: Arc<Templates>,
    checksum: Checksum,
    is_finished: bool,
}

impl<R: Read> Blocks<R> {
    /// Reads the header.
    pub fn new(reader: R) -> Result<Self, Error> {
        let mut blocks = Self {
            reader,
            version: Version::BASE,
            unread: Bytes::new(),
            offset: 0,
            db: DbIndex::default(),
            db_beyond: None,
            foreign: None,
            templates: Arc::default(),
            checksum: Checksum::new(),
            is_finished: false,
        };
        blocks.read_more()?;
        blocks.version = Version::parse(&blocks.unread).map_err(|fault| fault.in_file(0))?;
        blocks.advance(Version::HEADER_LEN);
        Ok(blocks)
    }

    /// Makes records that this server cannot hold no error. They are left out of the blocks, and listed for
    /// [`Self::take_foreign`].
    pub fn passing_over_foreign(mut self) -> Self {
        self.foreign = Some(Vec::new());
        self
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn take_foreign(&mut self) -> Vec<Error> {
        self.foreign
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// The bytes that have been given so far. After the last block, that is the length of the RDB.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// All that comes after [`Self::offset`].
    pub fn into_rest(self) -> impl Read {
        Cursor::new(self.unread).chain(self.reader)
    }

    fn read_block(&mut self) -> Result<Block, Error> {
        let db = self.db;
        let len = loop {
            match self.measure().or_else(|fault| self.pass_over(fault)) {
                Ok(0) => {}
                Ok(len) => break len,
                Err(fault) if fault.cause == FaultKind::Truncated && self.read_more()? => {}
                Err(fault) => return Err(fault.in_file(self.offset)),
            }
        };
        let offset = self.offset;
        let bytes = self.advance(len);
        if self.is_finished && self.version.has_checksum() {
            self.verify()?;
        }
        Ok(Block {
            bytes,
            offset,
            version: self.version,
            db,
            templates: Arc::clone(&self.templates),
        })
    }

    /// The length of the next block. A fault is reported once the records before it have been given.
    fn measure(&mut self) -> Result<usize, Fault> {
        let mut input = Input::new(&self.unread);
        let mut len = 0;
        while len < BLOCK_BYTES && !self.is_finished {
            if self.db_beyond.is_none() && record::read_plain(&mut input).is_some() {
                len = input.offset();
                continue;
            }
            if input.rest().starts_with(&[opcode::HASH_TEMPLATE]) && !self.version.is_valkey() {
                let templates = Arc::make_mut(&mut self.templates);
                match input.byte().and_then(|_| templates.add(&mut input)) {
                    Ok(()) => len = input.offset(),
                    Err(cause) if len == 0 => return Err(input.fault(cause)),
                    Err(_) => break,
                }
                continue;
            }
            let leave_out = |_| Ok(Cow::Borrowed(&[][..]));
            // A record borrows the templates for as long as its input lasts.
            let mut ahead = input.clone();
            let record = record::read(&mut ahead, self.version, &self.templates, leave_out);
            let record = match record {
                Ok(Record::Entry(_)) if self.db_beyond.is_some() => Err(unsupported("a database")),
                record => record,
            };
            match record {
                Ok(record) => {
                    follow(&record, &mut self.db);
                    if let Record::Select(index) = record {
                        self.db_beyond = (index >= DbIndex::COUNT as u64).then_some(index);
                    }
                    len = ahead.offset();
                    _ = input.take(len - input.offset());
                    self.is_finished = matches!(record, Record::End);
                }
                Err(cause) if len == 0 => return Err(ahead.fault(cause)),
                Err(_) => break,
            }
        }
        Ok(len)
    }

    /// If the next record is one that this server cannot hold, adds its key to the fault, or passes
    /// over it where that is allowed. It then gives 0, since that record is in no block.
    #[cold]
    fn pass_over(&mut self, fault: Fault) -> Result<usize, Fault> {
        let (offset, FaultKind::Unsupported(what)) = (fault.offset, &fault.cause) else {
            return Err(fault);
        };
        let what = match self.db_beyond {
            Some(index) => &format!("database {index}, beyond the first {}", DbIndex::COUNT),
            None => &**what,
        };
        let Foreign { cause, len } =
            foreign::examine(&self.unread, self.version, &self.templates, what)
                .map_err(|cause| Fault { offset, cause })?;
        let fault = Fault { offset, cause };
        let Some((len, passed)) = len.zip(self.foreign.as_mut()) else {
            return Err(fault);
        };
        passed.push(fault.in_file(self.offset));
        self.advance(len);
        Ok(0)
    }

    fn verify(&mut self) -> Result<(), Error> {
        if self.unread.len() < size_of::<u64>() {
            self.read_more()?;
        }
        let offset = self.offset;
        let stored = Input::new(&self.unread).array().map(u64::from_le_bytes);
        stored
            .and_then(|stored| Checksum::verify(stored, self.checksum.value()))
            .map_err(|cause| Error::Format { offset, cause })?;
        self.advance(size_of::<u64>());
        Ok(())
    }

    fn advance(&mut self, len: usize) -> Bytes {
        let bytes = self.unread.split_to(len);
        self.checksum.update(&bytes);
        self.offset += len as u64;
        bytes
    }

    /// Fills a block, or doubles what is held if a record needs more. Says whether anything came.
    fn read_more(&mut self) -> Result<bool, Error> {
        let held = self.unread.len();
        let wanted = BLOCK_BYTES.max(2 * held);
        let mut buffer = Vec::with_capacity(wanted);
        buffer.extend_from_slice(&std::mem::take(&mut self.unread));
        let mut reader = self.reader.by_ref().take((wanted - held) as u64);
        let result = reader.read_to_end(&mut buffer);
        let offset = self.offset + buffer.len() as u64;
        self.unread = buffer.into();
        Ok(result.map_err(|error| Error::Io { offset, error })? > 0)
    }
}

/// The iterator ends after an error.
impl<R: Read> Iterator for Blocks<R> {
    type Item = Result<Block, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_finished {
            return None;
        }
        let block = self.read_block();
        self.is_finished |= block.is_err();
        Some(block)
    }
}
