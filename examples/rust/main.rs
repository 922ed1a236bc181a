//! The ranks reduce two slices. docs/frameworks.md has the commands.

mod plait;

fn main() -> plait::Result<()> {
    let mut comm = plait::Communicator::new()?;
    let rank = comm.rank();

    let mut sums = [1.0, rank as f32, 0.5];
    comm.allreduce(&mut sums, "sum")?;
    let mut largest = vec![i64::from(rank), -i64::from(rank), 1 << (32 + rank % 8)];
    comm.allreduce(&mut largest, "max")?;

    println!("rank {rank}: sum {sums:?}, max {largest:?}");
    Ok(())
}
