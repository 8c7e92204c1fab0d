//! A hash map with string keys, spread over all PEs, that looks up many keys at a time.
//!
//! `target/release/windrow run -n 4 target/release/examples/hash_map`

use std::collections::HashMap;

use windrow::queue::{BytesOp, Op, Outbox, Queue, WithBytes};

#[derive(Default)]
struct Shard {
    entries: HashMap<Vec<u8>, usize>,
    found: Vec<Option<usize>>,
}

windrow::plain_data! {
    struct Insert { value: usize } // These two have the key as their bytes.
    struct Find { asker: usize, index: usize }
    struct Found { index: usize, value: usize }
}

impl BytesOp for Insert {
    type State<'a> = Shard;
    type Sends = ();
    fn apply(self, key: &[u8], shard: &mut Shard, _: &mut Outbox<()>) {
        shard.entries.insert(key.to_vec(), self.value);
    }
}

impl BytesOp for Find {
    type State<'a> = Shard;
    type Sends = Found;
    fn apply(self, key: &[u8], shard: &mut Shard, out: &mut Outbox<Found>) {
        if let Some(&value) = shard.entries.get(key) {
            out.push(self.asker, Found { index: self.index, value });
        }
    }
}

impl Op for Found {
    type State<'a> = Shard;
    type Sends = ();
    fn apply(self, shard: &mut Shard, _: &mut Outbox<()>) {
        shard.found[self.index] = Some(self.value);
    }
}

fn main() -> windrow::Result<()> {
    windrow::run(|pe| {
        let mut queue = Queue::<(WithBytes<Insert>, WithBytes<Find>, Found)>::new(pe.world())?;
        let (mut shard, asker) = (Shard::default(), pe.rank());
        let owner = |key: &str| pe.world().owner_of(key);
        let keys = Vec::from_iter((0..200_000).map(|number| format!("key {number}")));

        for (value, key) in keys[..100_000].iter().enumerate().skip(asker).step_by(pe.size()) {
            queue.push_bytes(&mut shard, owner(key), Insert { value }, key.as_bytes());
        }
        queue.finish(&mut shard)?;

        shard.found = vec![None; keys.len()];
        for (index, key) in keys.iter().enumerate() {
            queue.push_bytes(&mut shard, owner(key), Find { asker, index }, key.as_bytes());
        }
        queue.finish(&mut shard)?;
        assert!((0..200_000).all(|n| shard.found[n] == (n < 100_000).then_some(n)));
        println!("PE {asker} holds {} keys, and found all 100,000", shard.entries.len());
        Ok(())
    })
}
