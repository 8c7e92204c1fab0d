//! Counts the k-mers of FASTQ and FASTA files, plain or compressed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use flate2::write::GzEncoder;
use windrow::containers::Counter;
use windrow::io::lines;
use windrow::{Pe, Result};

const K: usize = 4;

/// Every k-mer and its count, the commonest first.
fn count(pe: &Pe, fastq: &[PathBuf], fasta: &[PathBuf]) -> Result<Vec<(String, u64)>> {
    let mut counts = Counter::<String>::new(pe.world())?;

    // A FASTQ record has four lines, so a line's number tells what it is.
    for line in lines(pe.world(), fastq)? {
        let line = line?;
        if line.number() % 4 == 2 {
            (K..=line.len()).for_each(|end| counts.add(&line[end - K..end]));
        }
    }
    counts.finish()?;

    // A FASTA sequence runs on from line to line, so each PE takes whole files.
    let own_files = Vec::from_iter(fasta.iter().skip(pe.rank()).step_by(pe.size()));
    let [alone, _] = pe.world().split_2d(1, Default::default())?;
    let mut bases = String::new();
    for line in lines(&alone, &own_files)? {
        let line = line?;
        if line.starts_with('>') {
            bases.clear();
        } else {
            bases.push_str(&line);
            (K..=bases.len()).for_each(|end| counts.add(&bases[end - K..end]));
            bases.drain(..bases.len().saturating_sub(K - 1));
        }
    }
    counts.top(1 << (2 * K))
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

/// A zstd frame with a window of 128 KiB and one stored block, which needs no encoder.
#[cfg(feature = "compression")]
fn zstd(text: &[u8]) -> Vec<u8> {
    let last_block = ((text.len() as u32) << 3 | 1).to_le_bytes();
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38], &last_block[..3], text].concat()
}

#[test]
fn kmers_are_counted_as_a_serial_program_counts_them() -> Result<()> {
    let base = |n: usize| ['A', 'C', 'G', 'T'][n * n % 1009 % 4];
    let sequences = (0..200).map(|n| String::from_iter((n * 200..n * 201).map(base)));
    let (mut fastq, mut fasta, mut serial) = (String::new(), String::new(), BTreeMap::new());
    for bases in sequences {
        // A line of qualities can look like a record's first line.
        fastq += &format!("@read\n{bases}\n+\n{}\n", "@".repeat(bases.len()));
        fasta += ">contig\n";
        for line in bases.as_bytes().chunks(60) {
            fasta += &format!("{}\n", line.escape_ascii());
        }
        for kmer in bases.as_bytes().windows(K) {
            *serial.entry(kmer.escape_ascii().to_string()).or_insert(0) += 1;
        }
    }

    let encoders = [
        <[u8]>::to_vec,
        gzip,
        #[cfg(feature = "compression")]
        zstd,
    ];
    let folder = tempfile::tempdir()?;
    let [fastq, fasta] = [("fq", fastq), ("fa", fasta)].map(|(extension, text)| {
        Vec::from_iter(encoders.iter().enumerate().map(|(n, encode)| {
            let path = folder.path().join(format!("{n}.{extension}"));
            std::fs::write(&path, encode(text.as_bytes())).unwrap();
            path
        }))
    });
    let copies = 2 * encoders.len() as u64;
    let mut expected = Vec::from_iter(serial.into_iter().map(|(kmer, n)| (kmer, n * copies)));
    expected.sort_by_key(|it| Reverse(it.1));

    for pes in [1, 3, 4] {
        let (fastq, fasta) = (fastq.clone(), fasta.clone());
        for top in crate::job(pes, move |pe| count(pe, &fastq, &fasta)) {
            assert_eq!(top, expected, "{pes} PEs");
        }
    }
    Ok(())
}
