//! Prints the ten commonest words of text files, with their counts.
//!
//! `target/release/windrow run -n 4 target/release/examples/word_count FILE...`

use windrow::containers::Counter;

fn main() -> windrow::Result<()> {
    windrow::run(|pe| {
        let paths = Vec::from_iter(std::env::args_os().skip(1));
        let mut counts = Counter::<String>::new(pe.world())?;
        for line in windrow::io::lines(pe.world(), &paths)? {
            line?.split_whitespace().for_each(|word| counts.add(word));
        }
        for (word, count) in counts.top(10)? {
            if pe.rank() == 0 {
                println!("{word}\t{count}");
            }
        }
        Ok(())
    })
}
