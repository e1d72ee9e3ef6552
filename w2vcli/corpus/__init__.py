"""From records to word ids on disk, in the order of the listing: blocks, counts, ids, reuse."""
