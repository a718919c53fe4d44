/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares money to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "money/book.h"
#include "store/registry.h"

void
money_register(void)
{
	store_register_table((TableProperties){.name = "account_store"});
	store_register_table((TableProperties){.name = "account_change_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "book_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "hold_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "period_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "posting_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "refund_store", .colocated_with = "account_store"});
	store_register_table((TableProperties){.name = "stripe_store", .colocated_with = "account_store"});
	call_register_kind("lock_accounts", CALL_LOCK);
	call_register_unchanged_outcome("insufficient_funds");
	call_register_unchanged_outcome("transfer_refused");
	book_init_callbacks();
}
