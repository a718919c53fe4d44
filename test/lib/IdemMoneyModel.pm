# A simple model of money, which makes seeded random calls and says what each must answer.
#
# A model has accounts and keys of its own, whose names start with its prefix.  So several can
# run in book "m" at once, if they are "shared": then they all use the account "bank", whose
# balance none of them knows, and they leave its terms and the book's periods to others.
package IdemMoneyModel;

use strict;
use warnings FATAL => 'all';

use JSON::PP;
use List::Util qw(any max min sum0);

my $JSON = JSON::PP->new->canonical;
my $REFUSED = '23I11';
my %TERMS = (
	a => { min_balance => 0 },
	b => { min_balance => 0, busy => 1 },
	card => { min_balance => -150 },
	savings => { min_balance => 40 },
	wallet => { min_balance => 0, max_balance => 250 },
	yen => { min_balance => 0, currency => 'JPY' });

# What the steps call.  A step is one statement that gives one line.
our $FUNCTIONS = <<'SQL';
SELECT idem.open_account('m', 'bank', 'EUR', NULL);
CREATE TABLE times (call text PRIMARY KEY, at text);

-- Moving every deadline is the same as moving the clock the other way.  Citus wants the time zone said.
CREATE FUNCTION move_clock(prefix text, step interval) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    UPDATE idem.account_store SET next_expiry = timezone('UTC', timezone('UTC', next_expiry) - step)
    WHERE book = 'm' AND starts_with(account, prefix);
    UPDATE idem.hold_store SET expires_at = timezone('UTC', timezone('UTC', expires_at) - step)
    WHERE book = 'm' AND starts_with(key, prefix);
    RETURN 'moved';
END
$$;

CREATE FUNCTION day(n int) RETURNS timestamptz RETURN timestamptz '2020-01-01' + n * interval '1 day';

-- The answer or the SQLSTATE.  The model knows no times, so a replay's is checked here.
CREATE FUNCTION call(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r jsonb;
BEGIN
    EXECUTE format('SELECT to_jsonb(r) FROM %s AS r', call) INTO r;
    call := replace(call, ', must_succeed => false', '');
    IF r->>'outcome' = 'new' THEN
        INSERT INTO times VALUES (call, r->>'posted_at');
    ELSIF r->>'outcome' = 'replay' THEN
        ASSERT NOT EXISTS (SELECT FROM times WHERE times.call = call.call AND at <> r->>'posted_at');
    END IF;
    RETURN concat_ws(' ', coalesce(r->>'outcome', r::text), r->>'amount',
                     (SELECT coalesce(r->>'from_balance', '-') || ' ' || coalesce(r->>'to_balance', '-')
                      WHERE r ? 'to_balance' AND r->>'posted_at' IS NOT NULL));
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END
$$;
SQL

sub _pick { my @choices = @_; return $choices[ rand @choices ]; }
sub _sql { my ($value) = @_; return $value // 'NULL'; }

sub new
{
	my ($class, %options) = @_;
	my $self = bless { prefix => 'my ', %options, hour => 0, closed => 0, calls => [], steps => [],
		map { $_ => {} } qw(used holds) }, $class;

	$self->{accounts} = { bank => {}, map { ("$self->{prefix}$_" => { %{ $TERMS{$_} } }) } keys %TERMS };
	for my $name (sort keys %{ $self->{accounts} })
	{
		my $account = $self->{accounts}{$name};

		%$account = (currency => 'EUR', state => 'open', balance => 0, entries => [], %$account);
		$self->_step(sprintf("SELECT idem.open_account('m', '%s', '%s', %s, %s, busy => %s)::text", $name,
				$account->{currency}, map({ _sql($account->{$_}) } qw(min_balance max_balance)),
				$account->{busy} ? 'true' : 'false'), 'true')
		  if $name ne 'bank';
	}
	return $self;
}

sub _step { my ($self, @step) = @_; push @{ $self->{steps} }, \@step; return; }
sub _is_unknown { my ($self, $name) = @_; return $self->{shared} && $name eq 'bank'; }

#
# The rules
#

sub _is_live
{
	my ($self, $hold) = @_;
	return $hold->{open} && (!defined $hold->{until} || $hold->{until} > $self->{hour});
}

# The sum of the live holds that have this account on one side, "from" or "to".
sub _held
{
	my ($self, $side, $name) = @_;
	return sum0 map { $_->{amount} } grep { $_->{$side} eq $name && $self->_is_live($_) } values %{ $self->{holds} };
}

# Once an account's own row has changed, its expired holds are over for good.
sub _touch
{
	my ($self, $name) = @_;
	$_->{open} = 0 for grep { $_->{from} eq $name && !$self->_is_live($_) } values %{ $self->{holds} };
	return;
}

sub _check_accounts
{
	my ($self, $call, @legs) = @_;

	for my $leg (@legs)
	{
		my ($from, $to) = @{ $self->{accounts} }{ $leg->{from}, $leg->{to} };

		return $REFUSED if !$from || !$to || $from->{currency} ne $to->{currency};
		next if $leg->{amount} <= 0;
		return $REFUSED if $from->{state} eq 'closed' || $to->{state} eq 'closed';
		return $REFUSED if $from->{state} eq 'frozen' && !$call->{overdraw};
	}
	return defined $call->{day} && $call->{day} < $self->{closed} ? $REFUSED : undef;
}

# Why the legs cannot be made, or undef.
sub _refusal
{
	my ($self, $call, @legs) = @_;
	my $refusal = $self->_check_accounts($call, @legs);
	my %after = map { $_ => $self->{accounts}{$_}{balance} } keys %{ $self->{accounts} };

	for my $leg (grep { !$refusal && $_->{amount} > 0 } @legs)
	{
		my ($from, $to) = @$leg{qw(from to)};
		my ($floor, $ceiling) = ($self->{accounts}{$from}{min_balance}, $self->{accounts}{$to}{max_balance});

		$after{$from} -= $leg->{amount};
		$after{$to} += $leg->{amount};
		return '23I10' if defined $floor && !$call->{overdraw} && $after{$from} - $self->_held(from => $from) < $floor;
		return $REFUSED if defined $ceiling && $after{$to} + $self->_held(to => $to) > $ceiling;
	}
	return $refusal;
}

sub _running_balance
{
	my ($self, $name) = @_;
	return $self->_is_unknown($name) ? '*' : $self->{accounts}{$name}{busy} ? '-' : $self->{accounts}{$name}{balance};
}

sub _post
{
	my ($self, $call, @legs) = @_;

	for my $leg (grep { $_->{amount} } @legs)
	{
		for ([ $leg->{from}, -$leg->{amount}, 'min_balance' ], [ $leg->{to}, $leg->{amount}, 'max_balance' ])
		{
			my ($name, $amount, $limit) = @$_;
			my $account = $self->{accounts}{$name};

			$account->{balance} += $amount;
			push @{ $account->{entries} },
			  { key => $call->{key}, amount => $amount, day => $call->{day}, balance => $self->_running_balance($name) };
			push @{ $call->{touched} }, $name if !$account->{busy};
		}
	}
	$self->_touch($_) for @{ $call->{touched} // [] };
	$call->{posted} = [ map { +{ %$_, refunded => 0 } } @legs ];
	return 'new' if $call->{kind} eq 'post';
	return join ' ', 'new', $call->{kind} eq 'sweep' ? $legs[0]{amount} : (),
	  @legs > 1 ? qw(- -) : map { $self->_running_balance($legs[0]{$_}) } qw(from to);
}

sub _transfer
{
	my ($self, $call) = @_;
	return $self->_refusal($call, @{ $call->{legs} }) // $self->_post($call, @{ $call->{legs} });
}

sub _sweep
{
	my ($self, $call) = @_;
	my %leg = %{ $call->{legs}[0] };
	my $refusal = $self->_check_accounts($call, \%leg);

	return $refusal if $refusal;
	my ($from, $to) = @{ $self->{accounts} }{ $leg{from}, $leg{to} };
	$leg{amount} = max 0, min $call->{amount} // (),
	  $from->{balance} - $self->_held(from => $leg{from}) - max(0, $from->{min_balance} // 0),
	  defined $to->{max_balance} ? $to->{max_balance} - $to->{balance} - $self->_held(to => $leg{to}) : ();
	return $self->_post($call, \%leg);
}

sub _touch_for_hold
{
	my ($self, $hold) = @_;

	$self->_touch($hold->{from});
	$self->_touch($hold->{to}) if defined $self->{accounts}{ $hold->{to} }{max_balance};
	return 'new';
}

sub _hold
{
	my ($self, $call) = @_;
	my ($leg) = @{ $call->{legs} };
	my $refusal = $self->_refusal($call, $leg);

	return $refusal if $refusal;
	$self->{holds}{ $call->{key} } = { %$leg, open => 1, until => $call->{ttl} && $self->{hour} + $call->{ttl} };
	return $self->_touch_for_hold($leg);
}

sub _live_hold
{
	my ($self, $key) = @_;
	my $hold = $self->{holds}{$key};
	return $hold && $self->_is_live($hold) ? $hold : undef;
}

sub _adjust_hold
{
	my ($self, $call) = @_;
	my $hold = $self->_live_hold($call->{origin}) or return $REFUSED;
	my $refusal = $self->_refusal($call, { %$hold, amount => $call->{amount} - $hold->{amount} });

	return $refusal if $refusal;
	$hold->{amount} = $call->{amount};
	$hold->{until} = $self->{hour} + $call->{ttl} if $call->{ttl} && $hold->{from} ne 'bank';
	return $self->_touch_for_hold($hold);
}

sub _capture
{
	my ($self, $call) = @_;
	my $hold = $self->_live_hold($call->{origin}) or return $REFUSED;
	my $leg = { %$hold{qw(from to)}, amount => $call->{amount} // $hold->{amount} };

	return $REFUSED if $leg->{amount} > $hold->{amount} || $self->_check_accounts($call, $leg);
	$hold->{amount} -= $leg->{amount};
	$hold->{open} = $call->{partial} && $hold->{amount};
	return $self->_post($call, $leg);
}

# Splits an amount in proportion to @remaining.  The largest remainders get the odd units.
sub _prorate_amount
{
	my ($amount, @remaining) = @_;
	my $total = sum0(@remaining);

	return map { $_ + 1 } @remaining if $amount > $total;
	my @shares = map { int($amount * $_ / $total) } @remaining;
	my @remainders = map { $amount * $_ % $total } @remaining;
	my @order = sort { $remainders[$b] <=> $remainders[$a] || $a <=> $b } 0 .. $#remaining;
	$shares[$_]++ for @order[ 0 .. $amount - sum0(@shares) - 1 ];
	return @shares;
}

sub _refund
{
	my ($self, $call) = @_;
	my $original = $self->{used}{ $call->{origin} };

	return $REFUSED if !$original || $original->{kind} !~ /transfer|post|sweep|capture/;
	my @paid = @{ $original->{posted} };
	my @left = map { $_->{amount} - $_->{refunded} } @paid;
	my @amounts = $call->{amounts} ? @{ $call->{amounts} }
	  : $call->{amount} ? _prorate_amount($call->{amount}, @left) : @left;
	my %currencies = map { $self->{accounts}{ $_->{to} }{currency} => 1 } @paid;
	return $REFUSED if !$call->{amounts} && $call->{amount} && keys %currencies > 1;
	return $REFUSED if @amounts != @paid || !sum0(@amounts) || any { $amounts[$_] > $left[$_] } 0 .. $#paid;

	my @legs = map { { from => $paid[$_]{to}, to => $paid[$_]{from}, amount => $amounts[$_] } } reverse 0 .. $#paid;
	my $refusal = $self->_refusal($call, @legs);
	return $refusal if $refusal;
	$paid[$_]{refunded} += $amounts[$_] for 0 .. $#paid;
	return $self->_post($call, @legs);
}

sub _alter_account
{
	my ($self, $call) = @_;
	my $name = $call->{account};
	my $account = $self->{accounts}{$name} or return $REFUSED;
	my %new = (%$account, %{ $call->{changes} });

	return $REFUSED
	  if ($call->{changes}{state} // '') eq 'closed'
	  && ($account->{balance} || $self->_held(from => $name) || $self->_held(to => $name));
	%$account = %new;
	$self->_touch($name);
	return 'true';
}

sub _release
{
	my ($self, $key) = @_;
	my $hold = $self->{holds}{$key} or return $REFUSED;
	my $live = $self->_is_live($hold);

	$hold->{open} = 0;
	$self->_touch($hold->{from});
	return $live ? 'true' : 'false';
}

my %RULES = (
	transfer => \&_transfer, post => \&_transfer, sweep => \&_sweep, hold => \&_hold, adjust_hold => \&_adjust_hold,
	capture => \&_capture, refund => \&_refund, alter_account => \&_alter_account);

sub kinds { my @kinds = sort keys %RULES; return @kinds; }

sub _answer
{
	my ($self, $call) = @_;
	my $first = $self->{used}{ $call->{key} };

	return $first->{sql} eq $call->{sql} ? $first->{answer} =~ s/new/replay/r =~ s/true/false/r : '23I07' if $first;
	$call->{answer} = $RULES{ $call->{kind} }->($self, $call);
	$self->{used}{ $call->{key} } = $call if $call->{answer} =~ /new|true/;
	return $call->{answer};
}

#
# Random calls
#

sub _names
{
	my ($self) = @_;
	return (('bank') x 15, map { "$self->{prefix}$_" } (qw(a b card savings wallet)) x 10, 'yen', 'nobody');
}

sub _random_leg
{
	my ($self) = @_;
	my $from = _pick($self->_names);
	return { from => $from, to => _pick(grep { $_ ne $from } $self->_names), amount => 1 + int rand 100 };
}

# The key of one of the last few calls that match.
sub _recent_key
{
	my ($self, $kind) = @_;
	my $calls = $self->{calls};
	my @keys = ("$self->{prefix}none", map { $_->{key} } grep { $_->{kind} =~ $kind } @$calls[ max(0, @$calls - 80) .. $#$calls ]);
	return $keys[ -1 - int rand min(6, scalar @keys) ];
}

sub _leg_arguments { my ($call) = @_; return map { "'$call->{legs}[0]{$_}'" } qw(from to) }

# Each fills in a call of its kind, and gives its arguments after the key.
my %ARGUMENTS = (
	transfer => sub {
		my ($self, $call) = @_;
		return (_leg_arguments($call), $call->{legs}[0]{amount});
	},
	post => sub {
		my ($self, $call) = @_;
		push @{ $call->{legs} }, map { +{ (%{ $self->_random_leg }, rand() < 0.2 ? (amount => 0) : ()) } } 1 .. rand 3;
		return "'" . $JSON->encode($call->{legs}) . "'";
	},
	sweep => sub {
		my ($self, $call) = @_;
		$call->{legs} = [ $self->_random_leg ] while $self->_is_unknown($call->{legs}[0]{from});
		return (_leg_arguments($call), _sql($call->{amount}));
	},
	hold => sub {
		my ($self, $call) = @_;
		delete $call->{ttl} if $call->{legs}[0]{from} eq 'bank';
		return (_leg_arguments($call), $call->{legs}[0]{amount}, _sql($call->{ttl} && "'$call->{ttl} hours'"));
	},
	adjust_hold => sub {
		my ($self, $call) = @_;
		my $hold = $self->{holds}{ $call->{origin} = $self->_recent_key(qr/^hold/) };
		delete $call->{ttl} if !$hold || $hold->{from} eq 'bank' || rand() < 0.5;
		return ("'$call->{origin}'", $call->{amount} = 1 + int rand 150, _sql($call->{ttl} && "'$call->{ttl} hours'"));
	},
	capture => sub {
		my ($self, $call) = @_;
		$call->{origin} = $self->_recent_key(rand() < 0.9 ? qr/^hold/ : qr/./);
		$call->{partial} = rand() < 0.5;
		return ("'$call->{origin}'", _sql($call->{amount}), $call->{partial} ? 'final => false' : ());
	},
	refund => sub {
		my ($self, $call) = @_;
		my $original = $self->{used}{ $call->{origin} = $self->_recent_key(_pick(qr/post/, qr/./)) };
		return ("'$call->{origin}'", _sql($call->{amount})) if rand() < 0.5;
		$call->{amounts} = [ 1 + int rand 20, map { _pick(0, int rand 20) } 2 .. @{ $original && $original->{posted} || [] } ];
		return ("'$call->{origin}'", 'amounts => ARRAY' . $JSON->encode($call->{amounts}));
	},
	alter_account => sub {
		my ($self, $call) = @_;
		$call->{account} = _pick(grep { !$self->_is_unknown($_) } $self->_names);
		$call->{changes} = _pick(
			({ busy => _pick($JSON->true, $JSON->false) }) x 4,
			$call->{account} eq 'bank' ? () : (
				({ state => 'open' }) x 8, { state => 'frozen' }, ({ state => 'closed' }) x 2,
				{ min_balance => _pick(undef, -100, 0, 0, 50) },
				$call->{account} =~ /(wallet|b)$/ ? ({ max_balance => _pick(undef, 100, 300) }) x 3 : ()));
		return ("'$call->{account}'", "'" . $JSON->encode($call->{changes}) . "'");
	});

# The half hour of a ttl leaves room for the time that the test takes.
sub _random_call
{
	my ($self, $kind) = @_;
	my $call = {
		kind => $kind,
		key => rand() < 0.05 ? $self->_recent_key(qr/./) : $self->{prefix} . @{ $self->{calls} },
		legs => [ $self->_random_leg ],
		amount => _pick(undef, 1 + int rand 50),
		ttl => _pick(undef, (0.5, 1.5, 2.5) x 10) };
	my @arguments = $ARGUMENTS{$kind}->($self, $call);

	if ($kind !~ /hold|alter/ && rand() < 0.3)
	{
		$call->{day} = max 0, $self->{closed} - 2 + int rand 20;
		push @arguments, "effective_at => day($call->{day})";
	}
	push @arguments, 'overdraw => true' if $call->{overdraw} = $kind =~ /transfer|post|refund/ && rand() < 0.07;
	$call->{sql} = "idem.$kind(" . join ', ', "'m'", "'$call->{key}'", @arguments;
	return $call;
}

sub _call_step
{
	my ($self) = @_;
	my $calls = $self->{calls};
	my $call = rand() < 0.2 && @$calls ? { %{ _pick(@$calls) }, touched => [] } : $self->_random_call(_pick(kinds()));
	my $soft = $call->{kind} !~ /capture|sweep|alter/ && rand() < 0.5;
	my $answer = $self->_answer($call);

	push @$calls, $call;
	return $self->_step("SELECT call(\$\$$call->{sql}" . ($soft ? ', must_succeed => false' : '') . ')$$)',
		$soft && $answer eq '23I10' ? 'insufficient_funds' : $answer);
}

sub _batch_step
{
	my ($self) = @_;
	my %outcomes = ('23I07' => 'mismatch', '23I10' => 'insufficient_funds', $REFUSED => 'transfer_refused');
	my $repeats = rand() < 0.5;
	my (@batch, @answers, %seen);

	for (0 .. rand 30)
	{
		my $call = $repeats && @batch && rand() < 0.2 ? { %{ _pick(@batch) }, touched => [] } : $self->_random_call('transfer');
		next if $call->{overdraw} || ($seen{ $call->{key} }++ && !$repeats);
		push @batch, $call;
		push @{ $self->{calls} }, $call;
		push @answers, $self->_answer($call) =~ s/ .*//r;
	}
	return if !@batch;

	my $array = sub { my ($type, @values) = @_; return 'ARRAY[' . join(', ', @values) . "]::$type\[]" };
	return $self->_step(
		sprintf("SELECT string_agg(outcome, ' ') FROM idem.transfer_all('m', %s, %s, %s, %s, NULL, %s)",
			$array->('text', map { "'$_->{key}'" } @batch),
			$array->('text', map { "'$_->{legs}[0]{from}'" } @batch),
			$array->('text', map { "'$_->{legs}[0]{to}'" } @batch),
			$array->('bigint', map { $_->{legs}[0]{amount} } @batch),
			$array->('timestamptz', map { defined $_->{day} ? "day($_->{day})" : 'NULL' } @batch)),
		join ' ', map { $outcomes{$_} // $_ } @answers);
}

# Where a hold would come back to life, the model does not follow busy accounts and ceilings.
sub _clock_step
{
	my ($self) = @_;
	my $step = _pick(1, 1, 2, -1, -2);

	$step = 1 if any {
		my $hold = $_;
		$hold->{open} && !$self->_is_live($hold) && ($self->{accounts}{ $hold->{from} }{busy} || $hold->{to} =~ /(wallet|b)$/)
	} values %{ $self->{holds} };
	$self->{hour} += $step;
	$self->_step("SELECT move_clock('$self->{prefix}', '$step hours')", 'moved');
	return;
}

sub _read_step
{
	my ($self) = @_;
	my $name = _pick(grep { !$self->_is_unknown($_) } sort keys %{ $self->{accounts} });
	my $account = $self->{accounts}{$name};
	my $day = _pick(int rand $self->{closed} + 20, $self->{closed});

	$self->_step("SELECT balance || ' ' || held FROM idem.balances WHERE book = 'm' AND account = '$name'",
		"$account->{balance} " . $self->_held(from => $name));
	$self->_step("SELECT idem.balance_at('m', '$name', day($day)) || ' ' || idem.balance_at('m', '$name', 'infinity')",
		sum0(map { $_->{amount} } grep { ($_->{day} // $day) < $day } @{ $account->{entries} }) . " $account->{balance}");
	return;
}

sub _close_step
{
	my ($self) = @_;
	my $day = max 1, $self->{closed} - 1 + int rand 6;

	return if $self->{shared};
	$self->_step("SELECT idem.close_period('m', day($day))::text", $day > $self->{closed} ? 'true' : 'false');
	$self->{closed} = max $day, $self->{closed};
	return;
}

sub _release_step
{
	my ($self) = @_;
	my $key = $self->_recent_key(qr/^hold/);
	return $self->_step("SELECT call(\$\$idem.release_hold('m', '$key')\$\$)", $self->_release($key));
}

# Pairs of a statement and its line, in which "*" stands for any word.  The last ones read every entry.
sub steps
{
	my ($self, $count) = @_;

	_pick((\&_call_step) x 80, (\&_clock_step, \&_release_step, \&_read_step) x 5, (\&_batch_step, \&_close_step) x 2)->($self)
	  for 1 .. $count;
	for my $name (grep { !$self->_is_unknown($_) } sort keys %{ $self->{accounts} })
	{
		$self->_step(
			"SELECT concat(string_agg(concat_ws(' ', key, amount, coalesce(balance::text, '-')), ', ' ORDER BY page, posted_at)) "
			  . "FROM idem.entries WHERE book = 'm' AND account = '$name'",
			join ', ', map { "@$_{qw(key amount balance)}" } @{ $self->{accounts}{$name}{entries} });
	}
	return @{ $self->{steps} };
}

# The first few of the steps whose lines are not the model's.
sub differences
{
	my ($steps, $lines) = @_;
	my @wrong = grep {
		my $pattern = quotemeta($steps->[$_][1]) =~ s/\\\*/\\S+/gr;
		($lines->[$_] // 'nothing') !~ /^$pattern$/
	} 0 .. $#$steps;

	return join "\n", map { "$steps->[$_][0]: ${\ ($lines->[$_] // 'nothing')} instead of $steps->[$_][1]" } splice @wrong, 0, 3;
}

1;
