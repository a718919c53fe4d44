/*-------------------------------------------------------------------------
 *
 * sort.c
 *	  Orders a batch of rows for insertion into an index.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "store/route.h"

typedef struct SortContext
{
	const Row *rows;
	const AttrNumber *columns;
	int column_count;
} SortContext;

/* Values that are not text count as equal, and so keep the order of the rows. */
static int
compare_column(const Row *a, const Row *b, int column)
{
	if (row_is_null(a, column) || row_is_null(b, column))
		return row_is_null(a, column) - row_is_null(b, column);
	if (a->table->columns[column].type != TEXTOID ||
		a->columns[column].value == b->columns[column].value)
		return 0;
	return compare_bytes(row_bytes(a, column), row_bytes(b, column));
}

static int
compare_rows(const void *a, const void *b, void *arg)
{
	const SortContext *context = arg;
	int a_index = *(const int *) a;
	int b_index = *(const int *) b;

	for (int i = 0; i < context->column_count; i++)
	{
		int order = compare_column(
			&context->rows[a_index], &context->rows[b_index], context->columns[i] - 1);

		if (order != 0)
			return order;
	}
	return a_index - b_index;
}

/* Returns the indexes of the rows in byte order of the text among these columns.  It is stable. */
int *
sort_rows(const Row *rows, int count, const AttrNumber *columns, int column_count)
{
	SortContext context = {rows, columns, column_count};
	int *order = palloc(count * sizeof(int));

	for (int i = 0; i < count; i++)
		order[i] = i;
	qsort_arg(order, count, sizeof(int), compare_rows, &context);
	return order;
}
