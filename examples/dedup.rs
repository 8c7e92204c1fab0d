//! Clusters the records that share an email, in any letter case, or a phone number. Writes each record's id
//! with the least id of its cluster.
//!
//! `target/release/windrow run -n 4 target/release/examples/dedup FOLDER OUTPUT`

use serde::{Deserialize, Serialize};
use windrow::containers::{DisjointSet, Map};
use windrow::io::{RowWriter, TableFormat};

#[derive(Deserialize)]
struct Record {
    id: String,
    email: String,
    phone: String,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
enum Key {
    Record(usize, usize),
    Email(String),
    Phone(String),
}

fn main() -> windrow::Result<()> {
    let paths = Vec::from_iter(std::env::args_os().skip(1));
    let [folder, output] = paths.try_into().expect("usage: dedup FOLDER OUTPUT");
    windrow::run(|pe| {
        let file = RowWriter::new().format(TableFormat::Csv).create(pe.world(), output)?;
        let (mut sets, mut ids, mut keys) = (DisjointSet::<Key>::new(pe.world())?, vec![], vec![]);
        for record in windrow::io::rows(pe.world(), &[folder])? {
            let (Record { id, email, phone }, key) = (record?, Key::Record(pe.rank(), ids.len()));
            let email = (!email.is_empty()).then(|| Key::Email(email.to_lowercase()));
            let phone = (!phone.is_empty()).then_some(Key::Phone(phone));
            [&key].into_iter().chain(&email).chain(&phone).for_each(|it| sets.union(&key, it));
            ids.push(id);
            keys.push(key);
        }
        let roots = Vec::from_iter(sets.find_all(&keys)?.into_iter().flatten());
        let keep_least = |old: &mut String, new: String| *old = new.min(std::mem::take(old));
        let mut leasts = Map::<Key, String>::with_merge(pe.world(), keep_least)?;
        roots.iter().zip(&ids).for_each(|(root, id)| leasts.merge(root, id.clone()));
        file.headings(["id", "cluster"]).write(ids.iter().zip(leasts.get_all(&roots)?))?;
        let (records, clusters) = (pe.world().sum(ids.len())?, leasts.len()?);
        if pe.rank() == 0 {
            println!("{records} records in {clusters} clusters");
        }
        Ok(())
    })
}
