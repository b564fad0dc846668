"""One kernel for each real dtype that multiplies matrices whose entries lie at any sums of offsets."""
