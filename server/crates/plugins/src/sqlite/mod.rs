//! The log store: one SQLite database for each workspace.

mod archive;
mod chunks;
mod db;
mod lineage;
mod listing;
mod rows;
mod shared;
mod snapshots;
mod space;
mod unreviewed;
mod writer;

use std::fs::{self, TryLockError};
use std::sync::Arc;

use belay_kernel::{Mount, NoConfig, Plugin, Result, View, seams};
use belay_protocol::{Body, Event, Seq, SessionId, SessionInfo};
use belay_seams::*;
use rusqlite::params;

use shared::{PAGE, Shared};
use writer::SessionWriter;

pub struct SqliteStore;

impl Plugin for SqliteStore {
    const ID: &str = "store";
    const PROVIDES: &[&str] = seams![dyn Store];
    const NEEDS: &[&str] = seams![Workspace, dyn Clock];
    const RELOADS: bool = false;
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let shared = Shared::new(&*cx.need()?, cx.need()?);
        let log = Arc::new(Log(Arc::new(shared)));
        cx.provide::<dyn Store>(log.clone());
        cx.add::<dyn Checkup>(Self::ID, log);
        Ok(())
    }
}

/// A session is archived after this many milliseconds without use.
const IDLE: u64 = 7 * 24 * 3600 * 1000;

struct Log(Arc<Shared>);

fn new_id() -> SessionId {
    SessionId((0..12).map(|_| fastrand::digit(32)).collect())
}

impl Store for Log {
    fn create(&self) -> StoreResult<(SessionId, Arc<dyn Writer>)> {
        let id = new_id();
        let now = self.0.clock.now() as i64;
        self.0.with(|db| {
            let insert =
                "INSERT INTO sessions (id, title, created, updated) VALUES (?1, '', ?2, ?2)";
            Ok(db.sql.execute(insert, params![id.0, now])?)
        })?;
        let writer = self.lock(&id)?;
        Ok((id, writer))
    }

    fn fork(&self, from: &SessionId, at: Seq, first: Vec<Body>) -> StoreResult<SessionId> {
        let (id, from, time) = (new_id(), self.0.key(from)?, self.0.clock.now());
        self.0.with(|db| {
            let sql = db::writing(&mut db.sql)?;
            let key = lineage::branch(&sql, &id, from, at, time)?;
            for (body, seq) in first.into_iter().zip(at + 1..) {
                let parent = None;
                writer::append(
                    &sql,
                    &mut db.packer,
                    key,
                    &Event {
                        seq,
                        time,
                        body,
                        parent,
                    },
                )?;
            }
            space::settle(&sql, key)?;
            Ok(sql.commit()?)
        })?;
        Ok(id)
    }

    fn delete(&self, id: &SessionId) -> StoreResult<()> {
        let (key, _lock) = (self.0.key(id)?, self.lock(id)?);
        for child in self.0.with(|db| lineage::orphans(&db.sql, key))? {
            self.delete(&child)?;
        }
        let (ids, kept) = self.0.with(|db| lineage::delete(db, key))?;
        self.0.remove_files(&ids, kept);
        // A process that is about to lock it gets a new file, and then finds no session to read.
        _ = fs::remove_file(db::lock_path(&self.0.dir, &key.to_string()));
        Ok(())
    }

    fn archive_some(&self) -> StoreResult<bool> {
        let time = self.0.clock.now().saturating_sub(IDLE);
        self.0.query(|db| archive::pack_one(db, time))
    }

    fn last_seq(&self, id: &SessionId) -> StoreResult<Seq> {
        let key = self.0.key(id)?;
        let select =
            "SELECT max(sized, ifnull((SELECT max(seq) FROM events WHERE session = ?1), 0))
            FROM sessions WHERE key = ?1";
        let last: i64 = self
            .0
            .with(|db| Ok(db.sql.query_row(select, [key], |row| row.get(0))?))?;
        Ok(last as Seq)
    }

    fn lock(&self, id: &SessionId) -> StoreResult<Arc<dyn Writer>> {
        let key = self.0.key(id)?;
        let lock = db::lock_file(&self.0.dir, &key.to_string()).map_err(|e| self.0.explain(e))?;
        match lock.try_lock() {
            Ok(()) => Ok(Arc::new(SessionWriter {
                shared: self.0.clone(),
                key,
                lock,
            })),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(id.clone())),
            Err(TryLockError::Error(error)) => Err(self.0.explain(error)),
        }
    }

    fn resolve(&self, name: &str) -> StoreResult<SessionId> {
        let ids: Vec<String> = self.0.query(|db| {
            let mut select = db.sql.prepare(match name {
                "last" => {
                    "SELECT id FROM sessions WHERE ?1 != '' AND parent IS NULL ORDER BY updated DESC, key DESC LIMIT 1"
                }
                _ => {
                    "SELECT id FROM sessions WHERE ?1 != '' AND id >= ?1 AND id < ?1 || '~' LIMIT 2"
                }
            })?;
            Ok(select
                .query_map([name], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        })?;
        match &ids[..] {
            [id] => Ok(SessionId(id.clone())),
            [] => Err(StoreError::UnknownSession(name.into())),
            _ => Err(StoreError::Ambiguous(name.into())),
        }
    }

    fn parent(&self, id: &SessionId) -> StoreResult<Option<(SessionId, Seq)>> {
        self.0.query(|db| lineage::parent(&db.sql, id))
    }

    fn list(&self) -> StoreResult<Vec<SessionInfo>> {
        self.0.query(|db| listing::all(&db.sql, false))
    }

    fn scan(
        &self,
        id: &SessionId,
        mut after: Seq,
        each: &mut dyn FnMut(Event) -> bool,
    ) -> StoreResult<()> {
        let key = self.0.key(id)?;
        let mut unpacker = rows::Unpacker::default();
        loop {
            let (page, more) = self.0.with(|db| lineage::page(db, key, after, PAGE))?;
            for row in page {
                after += 1;
                if !each(unpacker.event(row, after).map_err(|e| self.0.explain(e))?) {
                    return Ok(());
                }
            }
            if !more {
                return Ok(());
            }
        }
    }

    fn event(&self, id: &SessionId, seq: Seq) -> StoreResult<Option<Event>> {
        match seq {
            0 => self.0.key(id).map(|_| None),
            _ => Ok(self.events(id, &[seq])?.pop()),
        }
    }

    fn events(&self, id: &SessionId, seqs: &[Seq]) -> StoreResult<Vec<Event>> {
        let key = self.0.key(id)?;
        if seqs.len() <= PAGE {
            return self.0.pick(key, seqs);
        }
        // Unpacking takes longer than the queries, and needs no lock.
        let (early, late) = seqs.split_at(seqs.len() / 2);
        std::thread::scope(|scope| {
            let late = scope.spawn(|| self.0.pick(key, late));
            let mut events = self.0.pick(key, early)?;
            let late = late.join();
            events.extend(late.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            Ok(events)
        })
    }

    fn snapshot(&self, id: &SessionId, version: &str, step: u64) -> StoreResult<Option<Vec<u8>>> {
        let key = self.0.key(id)?;
        self.0
            .with(|db| snapshots::latest(&db.sql, key, version, step))
    }

    fn unreviewed(&self, path: &str) -> StoreResult<Vec<FileRecord>> {
        self.0.query(|db| unreviewed::records(&db.sql, path))
    }

    fn unreviewed_files(&self) -> StoreResult<Vec<String>> {
        self.0.query(|db| unreviewed::files(&db.sql))
    }

    fn reviewed(&self, path: &str, order: u64) -> StoreResult<()> {
        self.0.with(|db| unreviewed::forget(&db.sql, path, order))
    }

    fn put_blob(&self, bytes: &[u8]) -> StoreResult<String> {
        self.0.with(|db| {
            let sql = db::writing(&mut db.sql)?;
            let (blob, hash) = db.packer.blob(&sql, bytes)?;
            space::pin(&sql, blob)?;
            sql.commit()?;
            Ok(hash.to_hex().to_string())
        })
    }

    fn blob(&self, hash: &str) -> StoreResult<Option<Vec<u8>>> {
        let Ok(hash) = blake3::Hash::from_hex(hash) else {
            return Ok(None);
        };
        self.0.query(|db| rows::blob(&db.sql, hash))
    }

    fn check(&self) -> StoreResult<String> {
        let file = self.0.dir.join(db::FILE);
        if !file.exists() {
            db::can_create(&self.0.dir).map_err(|error| self.0.explain(error))?;
            return Ok(format!("the first session will create {}", file.display()));
        }
        self.0.with(|db| db.check())?;
        let (sessions, mut events) = (self.0.with(|db| listing::all(&db.sql, true))?, 0);
        for session in &sessions {
            self.scan(&session.id, session.shared, &mut |_| {
                events += 1;
                true
            })?;
        }
        let (file, sessions) = (file.display(), sessions.len());
        Ok(format!(
            "{file} is whole (sessions: {sessions}, events: {events})"
        ))
    }
}

#[async_trait]
impl Checkup for Log {
    async fn examine(&self, _: &View, _: bool) -> Finding {
        match self.check() {
            Ok(text) => Health::Ok.because(text),
            Err(error) => Health::Broken.because(error),
        }
    }
}
