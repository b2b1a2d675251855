//! A store that keeps sessions in memory, for runs that must leave nothing on disk.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_protocol::{Body, Event, Seq, SessionId, SessionInfo};
use belay_seams::{FileRecord, Store, StoreError, StoreResult, Writer, file_of, hash};
use parking_lot::Mutex;

/// Clones share their content, which so outlives the tree that the plugin is mounted in.
#[derive(Clone, Default)]
pub struct MemoryStore {
    logs: Arc<Mutex<Vec<Arc<Log>>>>,
    blobs: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    index: Arc<Mutex<Index>>,
}

#[derive(Default)]
struct Index {
    sessions: u64,
    records: u64,
    unreviewed: BTreeMap<String, Vec<FileRecord>>,
}

impl Plugin for MemoryStore {
    const ID: &str = "memory-store";
    const PROVIDES: &[&str] = seams![dyn Store];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        cx.provide::<dyn Store>(Arc::new(self.clone()));
        Ok(())
    }
}

struct Log {
    id: SessionId,
    events: Mutex<Vec<Arc<Event>>>,
    writer: Mutex<Weak<LogWriter>>,
}

struct LogWriter(Arc<Log>, Arc<Mutex<Index>>);

impl MemoryStore {
    fn log(&self, id: &SessionId) -> StoreResult<Arc<Log>> {
        let log = self.logs.lock().iter().find(|log| log.id == *id).cloned();
        log.ok_or_else(|| StoreError::UnknownSession(id.to_string()))
    }
}

impl Store for MemoryStore {
    fn check(&self) -> StoreResult<String> {
        Ok("in memory, so it ends with the process".into())
    }

    fn create(&self) -> StoreResult<(SessionId, Arc<dyn Writer>)> {
        let mut index = self.index.lock();
        index.sessions += 1;
        let id = SessionId(format!("{:08}", index.sessions));
        drop(index);
        let mut logs = self.logs.lock();
        logs.push(Arc::new(Log {
            id: id.clone(),
            events: Mutex::default(),
            writer: Mutex::default(),
        }));
        drop(logs);
        self.lock(&id).map(|writer| (id, writer))
    }

    fn fork(&self, from: &SessionId, at: Seq, first: Vec<Body>) -> StoreResult<SessionId> {
        let past = Vec::from_iter(
            self.log(from)?
                .events
                .lock()
                .iter()
                .take(at as usize)
                .cloned(),
        );
        let (time, parent) = (past.last().map_or(0, |event| event.time), None);
        let (id, writer) = self.create()?;
        *self.log(&id)?.events.lock() = past;
        let event = |(body, seq)| {
            Arc::new(Event {
                seq,
                time,
                body,
                parent,
            })
        };
        writer.commit(&Vec::from_iter(first.into_iter().zip(at + 1..).map(event)))?;
        Ok(id)
    }

    fn delete(&self, id: &SessionId) -> StoreResult<()> {
        let _lock = self.lock(id)?;
        let logs = self.logs.lock().clone();
        for child in logs
            .iter()
            .filter(|it| it.parent().is_some_and(|it| it.0 == *id))
        {
            self.delete(&child.id)?;
        }
        self.logs.lock().retain(|log| log.id != *id);
        self.index.lock().unreviewed.retain(|_, records| {
            records.retain(|record| record.session != *id);
            !records.is_empty()
        });
        Ok(())
    }

    fn last_seq(&self, id: &SessionId) -> StoreResult<Seq> {
        Ok(self.log(id)?.events.lock().len() as Seq)
    }

    fn lock(&self, id: &SessionId) -> StoreResult<Arc<dyn Writer>> {
        let log = self.log(id)?;
        let mut holder = log.writer.lock();
        if holder.strong_count() > 0 {
            return Err(StoreError::Locked(id.clone()));
        }
        let writer = Arc::new(LogWriter(log.clone(), self.index.clone()));
        *holder = Arc::downgrade(&writer);
        Ok(writer)
    }

    fn resolve(&self, name: &str) -> StoreResult<SessionId> {
        let found = match name {
            "last" => self.list()?.into_iter().map(|info| info.id).next(),
            _ => {
                let ids = self
                    .logs
                    .lock()
                    .clone()
                    .into_iter()
                    .map(|log| log.id.clone());
                let mut named = ids.filter(|id| id.0.starts_with(name));
                let first = named.next();
                if named.next().is_some() {
                    return Err(StoreError::Ambiguous(name.into()));
                }
                first
            }
        };
        found.ok_or_else(|| StoreError::UnknownSession(name.into()))
    }

    fn parent(&self, id: &SessionId) -> StoreResult<Option<(SessionId, Seq)>> {
        Ok(self.log(id)?.parent())
    }

    fn list(&self) -> StoreResult<Vec<SessionInfo>> {
        let mut sessions: Vec<_> = self
            .logs
            .lock()
            .iter()
            .rev()
            .filter(|log| log.parent().is_none())
            .map(|log| log.info())
            .collect();
        sessions.sort_by_key(|info| std::cmp::Reverse(info.updated));
        Ok(sessions)
    }

    fn scan(
        &self,
        id: &SessionId,
        after: Seq,
        each: &mut dyn FnMut(Event) -> bool,
    ) -> StoreResult<()> {
        let log = self.log(id)?;
        // The lock is taken for each event, so that `each` may use the store.
        let events = (after as usize..).map_while(|at| log.events.lock().get(at).cloned());
        events.map(Arc::unwrap_or_clone).all(each);
        Ok(())
    }

    fn unreviewed(&self, path: &str) -> StoreResult<Vec<FileRecord>> {
        Ok(self
            .index
            .lock()
            .unreviewed
            .get(path)
            .cloned()
            .unwrap_or_default())
    }

    fn unreviewed_files(&self) -> StoreResult<Vec<String>> {
        Ok(self.index.lock().unreviewed.keys().cloned().collect())
    }

    fn reviewed(&self, path: &str, order: u64) -> StoreResult<()> {
        self.index.lock().unreviewed.retain(|file, records| {
            records.retain(|record| file != path || record.order > order);
            !records.is_empty()
        });
        Ok(())
    }

    fn put_blob(&self, bytes: &[u8]) -> StoreResult<String> {
        let name = hash(bytes);
        self.blobs
            .lock()
            .entry(name.clone())
            .or_insert_with(|| bytes.to_vec());
        Ok(name)
    }

    fn blob(&self, hash: &str) -> StoreResult<Option<Vec<u8>>> {
        Ok(self.blobs.lock().get(hash).cloned())
    }
}

impl Log {
    fn parent(&self) -> Option<(SessionId, Seq)> {
        let events = self.events.lock();
        events.iter().rev().find_map(|event| match &event.body {
            Body::SessionParent(it) => Some(Some((it.session.clone(), it.call))),
            Body::SessionFork(_) => Some(None),
            _ => None,
        })?
    }

    fn info(&self) -> SessionInfo {
        let events = self.events.lock();
        let mut state = belay_session::State::default();
        events.iter().for_each(|event| state.apply(event));
        SessionInfo {
            id: self.id.clone(),
            title: state.title,
            usage: belay_session::total_text(&state.totals.session),
            total: state.totals.session,
            size: 0,
            archived: false,
            base: None,
            shared: 0,
            created: events.first().map_or(0, |event| event.time),
            updated: events.last().map_or(0, |event| event.time),
        }
    }
}

impl Writer for LogWriter {
    fn commit(&self, events: &[Arc<Event>]) -> StoreResult<()> {
        let mut log = self.0.events.lock();
        let next = log.len() as Seq + 1;
        if !events
            .iter()
            .zip(next..)
            .all(|(event, seq)| event.seq == seq)
        {
            let id = &self.0.id;
            return Err(StoreError::Failed(format!(
                "the log of session {id} must go on with event {next}"
            )));
        }
        log.extend_from_slice(events);
        let mut index = self.1.lock();
        for (path, seq) in events
            .iter()
            .filter_map(|it| Some((file_of(&it.body)?, it.seq)))
        {
            index.records += 1;
            let (order, session) = (index.records, self.0.id.clone());
            index
                .unreviewed
                .entry(path.into())
                .or_default()
                .push(FileRecord {
                    order,
                    session,
                    seq,
                });
        }
        Ok(())
    }

    fn sync(&self) -> StoreResult<()> {
        Ok(())
    }
}
