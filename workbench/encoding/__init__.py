"""Raw task examples to the columns that models take: ids, masks, segments and targets."""
